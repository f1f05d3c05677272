import { api, post } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { link, remember } from "../lib/links.js";
import { blocks } from "../parts/blocks.js";
import { page } from "../parts/elements.js";
import { later, nothingYet } from "../parts/states.js";

const TURNS_SENT = 8;
const LONGEST_QUESTION = 2000;
// The conversation lasts while the user looks at other pages, until the tab is reloaded.
// A turn joins it when it is asked, so that a follow-up which comes before its answer still builds on it.
const turns = [];

/** A link to the page of what the answer is about. `job` is a job's name, or says that `name` is one. */
function onward({ arguments: { name, column, job } }) {
  const opened = name ?? job;
  return opened && h("a.chip", { href: job ? link("jobs", opened) : link("datasets", opened, { column }) }, `Open ${opened}`);
}

/** Only an answer about one thing leads on to a page. */
function linkOnward(calls) {
  const subjects = new Set(calls.map(({ arguments: { name, job } }) => name ?? job));
  return subjects.size === 1 && onward(calls[0]);
}

export async function askPage({ query }, estate) {
  if (!estate.datasets && !estate.jobs) return page("Ask Callisto", null, h("div.card", nothingYet("There is nothing to ask about yet", estate, "chat")));
  const { examples, model } = await api("ask");
  const log = h("div.stack.conversation", { role: "log" });
  const input = h("input", { required: true, maxlength: LONGEST_QUESTION, "data-focus": true, autocomplete: "off", "aria-label": "Question", placeholder: "Ask about your data" });
  const offer = (label, question = label) => h("button.chip", { type: "button", onclick: () => ask(question) }, label);
  const starters = h("div.starters", { hidden: turns.length > 0 }, examples.map((example) => offer(example)));

  const answer = (reply) => [
    blocks(reply.blocks),
    h("div.chips.padded", reply.choices.map((choice) => offer(choice.label, choice.question)), reply.examples.map((example) => offer(example)),
      linkOnward(reply.calls)),
  ];

  function draw(turn) {
    const drawn = h("div.turn", h("p.question", turn.question), h("div.card.answer", later(async () => {
      if (!turn.reply) {
        turn.reply = await post("ask", { question: turn.question, history: turn.history });
        if (turn === turns.at(-1)) requestAnimationFrame(() => drawn.scrollIntoView());
      }
      return answer(turn.reply);
    })));
    log.append(drawn);
    return drawn;
  }

  function ask(question) {
    const history = turns.slice(-TURNS_SENT).map((turn) => ({ question: turn.question, answer: turn.reply?.text ?? "" }));
    turns.push({ question, history });
    starters.hidden = true;
    input.value = "";
    remember({ q: question });
    draw(turns.at(-1)).scrollIntoView();
    input.focus({ preventScroll: true });
  }

  turns.forEach(draw);
  if (query.q && query.q !== turns.at(-1)?.question) ask(query.q.slice(0, LONGEST_QUESTION));
  const about = model ? `Your questions and the facts that answer them go to ${model}.` : "Answers come from the store. No language model is used.";
  const drawn = page("Ask Callisto", about, starters, log,
    h("form.composer", { onsubmit: submitted(() => ask(input.value)) }, icon("chat"), input, h("button.button.primary", "Ask")));
  drawn.classList.add("chat");
  return drawn;
}
