// Logs in, and then shows the page that the address names.

import { fill, h } from "./dom.js";
import { monitor } from "./monitor.js";
import { pause } from "./pacing.js";
import { errorsPage } from "./pages/errors.js";
import { jobsPage } from "./pages/jobs.js";
import { askForLogin } from "./pages/login.js";
import { objectPage } from "./pages/object.js";
import { overviewPage } from "./pages/overview.js";
import { sqlPage } from "./pages/sql.js";
import { listenForKeys } from "./parts/keys.js";
import { connectionBanner, sidebar } from "./parts/sidebar.js";
import { applyTheme } from "./parts/theme.js";
import { problem } from "./parts/widgets.js";
import { whoAmI } from "./server.js";

// Each takes a signal that tells it to stop, and the rest of the address.
const PAGES = new Map([
  ["sql", sqlPage],
  ["jobs", jobsPage],
  ["errors", errorsPage],
  ["object", objectPage],
]);

async function identify() {
  for (;;) {
    try {
      return (await whoAmI()) ?? (await askForLogin());
    } catch (error) {
      fill(document.body, h("main.alone", null, problem(error, h("p", null, "Trying again…"))));
      await pause(2000, new AbortController().signal);
    }
  }
}

function route(main) {
  let leaving;
  const show = () => {
    const [, name, argument] = location.hash.split("/");
    leaving?.abort();
    leaving = new AbortController();
    main.focus();
    fill(main, (PAGES.get(name) ?? overviewPage)(leaving.signal, argument));
    main.scrollTop = 0;
    main.querySelector("textarea")?.focus();
  };
  addEventListener("hashchange", show);
  show();
}

applyTheme();
monitor.start(await identify());
const main = h("main", { tabindex: -1 });
fill(document.body, h("div.shell", null, sidebar(), h("div.stage", null, connectionBanner(), main)));
listenForKeys();
route(main);
