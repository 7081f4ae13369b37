const STORE = `geoexam-sit-${data.paper}`;
const PASSED = "passed";
const { questions } = data;
const fresh = () => ({ place: 0, name: "", answers: {} });
const restored = () => stored(() => JSON.parse(localStorage.getItem(STORE)));
let state = restored() ?? fresh();

function stored(access) {
  try {
    return access();
  } catch {
    byId("kept").className = "notice";
    byId("kept").textContent = "This browser cannot keep your progress. Save your answers before you close the page.";
    return null;
  }
}

function keep() {
  stored(() => localStorage.setItem(STORE, JSON.stringify(state)));
  showProgress();
}

// Each control shows an answer, which is a list, and writes it as a reply that `geoexam score` reads.

const hint = (text) => element("p", { className: "quiet" }, text);
const inputs = () => [...byId("answer").querySelectorAll("input")];

const choosing = (type, advice) => ({
  reply: (labels) => labels.join(", "),
  show(question, labels, set) {
    const onchange = () => set(inputs().filter((input) => input.checked).map((input) => input.value));
    const choices = question.choices.map(([value, text]) => {
      const input = element("input", { type, name: "choice", value, checked: labels.includes(value), onchange });
      return element("label", {}, input, value === text && value.length > 1 ? ` ${text}` : ` ${value}. ${text}`);
    });
    return { parts: [hint(advice), ...choices] };
  },
});

const typing = (labelsOf, reply) => ({
  reply: (texts) => (texts.join("").trim() ? reply(texts.map((text) => text.trim())) : ""),
  show(question, texts, set) {
    const oninput = () => set(inputs().map((input) => input.value));
    const field = (label, place) => element("label", {}, label, element("input", { type: "text", value: texts[place] ?? "", oninput }));
    return { parts: labelsOf(question).map(field) };
  },
});

const CONTROLS = {
  one: choosing("radio", "Choose one."),
  several: choosing("checkbox", "Choose all that are right."),
  text: typing((question) => [`Your answer: ${question.asked_for}`], ([text]) => `Answer: ${text}`),
  blanks: typing(
    (question) => Array.from({ length: question.blanks }, (_, place) => `Blank ${place + 1}: ${question.asked_for}`),
    (texts) => texts.map((text, place) => `BLANK${place + 1}: ${text}`).join("; "),
  ),
  box: {
    reply: (box) => (box.length ? JSON.stringify(box) : ""),
    outlines: (box) => (box.length ? [cornersOf(box)] : []),
    show(question, box, set) {
      const drag = ([x1, y1], [x2, y2]) => set([Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)]);
      return { parts: [hint("Drag a box on the image. Drag again to replace it.")], tool: { drag } };
    },
  },
  outline: {
    reply(outlines) {
      const closed = outlines.filter((points) => points.length > 2);
      return closed.length ? JSON.stringify(closed) : "";
    },
    outlines: (outlines) => outlines,
    show(question, given, set) {
      const outlines = given.length ? given : [[]];
      const changing = (change) => (point) => (change(point), set(outlines));
      const undo = () => outlines.at(-1).pop() ?? (outlines.length > 1 && outlines.pop());
      const button = (text, change) => element("button", { type: "button", onclick: changing(change) }, text);
      const buttons = [button("Undo", undo), button("Another part", () => outlines.at(-1).length && outlines.push([]))];
      return {
        parts: [hint("Click around its outline, corner by corner."), element("div", { className: "controls" }, ...buttons)],
        tool: { click: changing((point) => outlines.at(-1).push(point)) },
      };
    },
  },
};

// Null if the question is still open. One that was passed has an empty reply, which scores 0.
function replyTo(question) {
  const answer = state.answers[question.id];
  return answer === PASSED ? "" : (answer && CONTROLS[question.control].reply(answer)) || null;
}

function showQuestion() {
  const question = questions[state.place];
  const [control, given] = [CONTROLS[question.control], state.answers[question.id]];
  const draw = (answer) => panes[0].draw(control.outlines?.(answer) ?? []);
  const answer = Array.isArray(given) ? given : [];
  const { parts, tool } = control.show(question, answer, (changed) => {
    state.answers[question.id] = changed;
    draw(changed);
    keep();
  });
  byId("place").textContent = `Question ${state.place + 1} of ${questions.length}`;
  byId("stem").textContent = question.stem;
  byId("answer").replaceChildren(...parts);
  byId("name").value = state.name;
  showImages(question.images, tool);
  draw(answer);
  byId("answer").querySelector("input[type=text]")?.focus();
  showProgress();
}

function showProgress() {
  const replies = questions.map(replyTo);
  const done = replies.filter((reply) => reply !== null).length;
  byId("progress").textContent = done < questions.length ? `${done} of ${questions.length} done.` : "All done. Save your answers.";
  byId("back").disabled = state.place === 0;
  byId("next").disabled = replies[state.place] === null || state.place === questions.length - 1;
  byId("save").disabled = !done;
  numbers.forEach((button, place) => {
    button.className = replies[place] === null ? "" : replies[place] ? "answered" : "passed";
    button.setAttribute("aria-current", place === state.place);
  });
}

function go(place) {
  state.place = within(place, 0, questions.length - 1);
  keep();
  showQuestion();
}

function save() {
  const rows = questions.map((question) => ({ id: question.id, response: replyTo(question) }));
  const lines = rows.filter((row) => row.response !== null).map((row) => `${JSON.stringify(row)}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  element("a", { href, download: `${state.name.trim() || "human"}.jsonl` }).click();
}

const numbers = questions.map((_, place) => element("button", { onclick: () => go(place) }, place + 1));
byId("numbers").append(...numbers);
byId("form").onsubmit = (event) => (event.preventDefault(), go(state.place + 1));
byId("back").onclick = () => go(state.place - 1);
byId("pass").onclick = () => ((state.answers[questions[state.place].id] = PASSED), go(state.place + 1));
byId("name").oninput = () => ((state.name = byId("name").value), keep());
byId("save").onclick = save;
byId("clear").onclick = () => confirm("Forget every answer on this page?") && ((state = fresh()), go(0));
// Without this, a second tab would write its older answers over these.
addEventListener("storage", (event) => event.key === STORE && ((state = restored() ?? fresh()), showQuestion()));
showQuestion();
