import { api, post } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { link, remember } from "../lib/links.js";
import { blocks } from "../parts/blocks.js";
import { page } from "../parts/elements.js";
import { later } from "../parts/states.js";

const TURNS_SENT = 6;
// The conversation lasts while the user looks at other pages, until the tab is reloaded.
const turns = [];

/** A link to the page of what the answer is about. */
function onward({ arguments: { name, column, job } }) {
  if (job) return h("a.chip", { href: link("jobs", job) }, `Open ${job}`);
  return name && h("a.chip", { href: link("datasets", name, { column }) }, `Open ${name}`);
}

export async function askPage({ query }) {
  const { examples, model } = await api("ask");
  const log = h("div.stack.conversation", { role: "log" });
  const input = h("input", { required: true, "data-focus": true, autocomplete: "off", "aria-label": "Question", placeholder: "Ask about your data" });
  const offer = (label, question = label) => h("button.chip", { type: "button", onclick: () => ask(question) }, label);
  const starters = h("div.starters", { hidden: turns.length > 0 }, examples.map((example) => offer(example)));

  const answer = (reply) => [
    blocks(reply.blocks),
    h("div.chips.padded", reply.choices.map((choice) => offer(choice.label, choice.question)), reply.examples.map((example) => offer(example)),
      reply.status === "answered" && reply.calls.slice(-1).map(onward)),
  ];

  function addTurn(question, body) {
    const turn = h("div.turn", h("p.question", question), h("div.card.answer", body));
    log.append(turn);
    return turn;
  }

  function ask(question) {
    const history = turns.slice(-TURNS_SENT).map((turn) => ({ question: turn.question, answer: turn.reply.text }));
    starters.hidden = true;
    input.value = "";
    remember({ q: question });
    const turn = addTurn(question, later(async () => {
      const reply = await post("ask", { question, history });
      turns.push({ question, reply });
      requestAnimationFrame(() => turn.scrollIntoView());
      return answer(reply);
    }));
    turn.scrollIntoView();
    input.focus({ preventScroll: true });
  }

  for (const { question, reply } of turns) addTurn(question, answer(reply));
  if (query.q && query.q !== turns.at(-1)?.question) ask(query.q);
  const about = model ? `Your questions and the facts that answer them go to ${model}.` : "Answers come from the store. No language model is used.";
  const drawn = page("Ask Callisto", about, starters, log,
    h("form.composer", { onsubmit: submitted(() => ask(input.value)) }, icon("chat"), input, h("button.button.primary", "Ask")));
  drawn.classList.add("chat");
  return drawn;
}
