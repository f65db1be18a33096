// Light or dark: the system's choice, until the reader makes another.

const KEY = "tidewell.theme";
const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

const systemTheme = () => (SYSTEM_IS_DARK.matches ? "dark" : "light");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme() {
  const next = (localStorage.getItem(KEY) ?? systemTheme()) === "dark" ? "light" : "dark";
  if (next === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  applyTheme();
}
