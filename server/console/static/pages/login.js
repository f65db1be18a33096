// The form that trades a role's password for a login.

import { fill, h } from "../dom.js";
import { brand } from "../parts/sidebar.js";
import { problem } from "../parts/widgets.js";
import { logIn } from "../server.js";

export function askForLogin() {
  return new Promise((resolve) => {
    const user = h("input", { value: "tidewell", autocomplete: "username", required: true });
    const password = h("input", { type: "password", autocomplete: "current-password", required: true });
    const failure = h("div");
    const onsubmit = async (event) => {
      event.preventDefault();
      try {
        resolve(await logIn(user.value, password.value));
      } catch (error) {
        fill(failure, problem({ message: error.message }));
        password.select();
      }
    };
    const form = h(
      "form.card.login",
      { onsubmit },
      brand(),
      h("p.note", null, "Log in with a role, as you would in psql."),
      h("label", null, "User", user),
      h("label", null, "Password", password),
      !isSecureContext &&
        h("p.note", null, "This connection has no TLS, so the password travels as plain text."),
      failure,
      h("button.primary", null, "Log in"),
    );
    fill(document.body, h("main.alone", null, form));
    password.focus();
  });
}
