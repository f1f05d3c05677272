import { keepToken, token } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { kindIcon, prose } from "./elements.js";

export function signInForm(done) {
  const onsubmit = submitted((form) => {
    keepToken(form.get("token").trim(), form.has("remember"));
    document.activeElement.blur();
    done();
  });
  return h("form.card.sign-in", { onsubmit },
    kindIcon("lock"),
    h("h1", "Enter the read token"),
    h("p.muted", prose("Whoever runs this server has set it as `CALLISTO_READ_TOKEN`.")),
    h("input", { name: "token", type: "password", autocomplete: "current-password",
      "aria-label": "Read token", required: true, "data-focus": true, pattern: "[ -~]+" }),
    token() && h("p.failed", { role: "alert" }, "That token was refused."),
    h("label", h("input", { name: "remember", type: "checkbox" }), "Remember it in this browser"),
    h("button.button.primary", "Continue"));
}
