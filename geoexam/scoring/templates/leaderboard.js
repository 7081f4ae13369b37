const AT_A_TIME = 10;
const MARKS = { r: "right", w: "wrong", u: "unparsed", m: "missing" };
const INTERVALS = { score: "interval", macro: "macro_interval" };
const CHANCES = { score: "chance", macro: "macro_chance" };
const percent = (share) => (100 * share).toFixed(1);
const isCount = (measure) => measure === "unparsed" || measure === "missing";
const [overall] = data.tables.overall;
const people = data.examinees.map((_, column) => column).slice(data.models);
const suspects = new Map(data.suspects.map((suspect) => [suspect.row, suspect]));

// Tables

function cell(group, place, measure, isCompared) {
  const tally = group.cells[place];
  if (!tally || tally[measure] === null) return element("td", {}, "–");
  const interval = tally[INTERVALS[measure]];
  const button = element(
    "button",
    { title: `${tally.questions} questions`, onclick: () => openGroup(group, place, measure) },
    element("span", {}, isCount(measure) ? tally[measure].toLocaleString("en") : percent(tally[measure])),
    interval && element("small", {}, interval.map(percent).join("–")),
  );
  const made = element("td", {}, button);
  if (isCompared && measure === "score" && place < data.models) {
    made.classList.toggle("highest", group.cells.slice(0, data.models).every((other) => other.score <= tally.score));
    made.classList.toggle("beaten", group.ranks[place] > 1);
  }
  if (isCompared && !isCount(measure)) made.style.background = `rgb(70 140 220 / ${0.55 * tally[measure]})`;
  return made;
}

function chanceCell(group, measure) {
  if (!CHANCES[measure]) return element("td");
  const shown = percent(group.cells[0][CHANCES[measure]]);
  return element("td", {}, element("button", { onclick: () => openGroup(group, null, measure) }, shown));
}

function range({ score, interval: [low, high], chance }) {
  const part = (className, left, width) => element("span", { className, style: `left: ${100 * left}%; ${width ?? ""}` });
  const parts = [part("chance", chance), part("interval", low, `width: ${100 * (high - low)}%`), part("score", score)];
  return element("td", {}, element("div", { className: "range" }, ...parts));
}

function fill(table, headings, cellsOf, chances) {
  const row = (name, cells, className) => element("tr", { className }, element("th", {}, name), ...cells);
  table.replaceChildren(
    element("thead", {}, element("tr", {}, ...headings.map((heading) => element("th", {}, ...[heading].flat())))),
    ...data.entrants.map((name, place) => row(name, cellsOf(place), place < data.models ? "" : "baseline")),
    row("Chance", chances, "baseline"),
  );
}

function showRanking() {
  const measures = ["score", "macro", "set_accuracy", "unparsed", "missing"];
  fill(
    byId("ranking"),
    ["Model", "Rank", "0 to 100", "Micro", "Macro", "Sets right", "Unparsed", "Missing"],
    (place) => [
      element("td", {}, overall.ranks[place] ?? "–"),
      range(overall.cells[place]),
      ...measures.map((measure) => cell(overall, place, measure, false)),
    ],
    [element("td"), element("td"), ...measures.map((measure) => chanceCell(overall, measure))],
  );
}

function showBreakdown() {
  const groups = data.tables[byId("field").value];
  const measure = byId("measure").value;
  const heading = ({ name, rows }) => [name.replace(/[_/]/g, " "), element("div", { className: "quiet" }, rows.length)];
  fill(
    byId("breakdown"),
    ["Model", ...groups.map(heading)],
    (place) => groups.map((group) => cell(group, place, measure, true)),
    groups.map((group) => chanceCell(group, measure)),
  );
}

// Questions and replies

const files = new Map();
const receivers = new Map();
const receive = (number, entries) => receivers.get(number)(entries);

async function entryOf(row) {
  const number = Math.floor(row / data.questionsAFile);
  if (!files.has(number)) {
    const loading = new Promise((resolve, reject) => {
      receivers.set(number, resolve);
      document.head.append(element("script", { src: `replies/${number}.js`, onerror: reject }));
    });
    files.set(number, loading);
  }
  return (await files.get(number))[row % data.questionsAFile];
}

let view;
const hardestFirst = (rows) => [...rows].sort((one, other) => data.difficulties[other] - data.difficulties[one]);

function openGroup(group, place, measure) {
  const columns = place === null ? [] : place < data.models ? [place] : people;
  const asked = (row) => columns !== people || people.some((column) => data.marks[row][column] !== "m");
  const heading = place === null ? group.name : `${data.entrants[place]}: ${group.name}`;
  openQuestions(heading, hardestFirst(group.rows.filter(asked)), columns, isCount(measure) ? measure[0] : "rwum");
}

function openPair(first, second) {
  const differ = (row) => (data.marks[row][first] === "r") !== (data.marks[row][second] === "r");
  const heading = `Where only one of ${data.entrants[first]} and ${data.entrants[second]} is right`;
  openQuestions(heading, hardestFirst(overall.rows.filter(differ)), [first, second], "rwum", [first]);
}

function openQuestions(heading, rows, columns, filter, filtered = columns) {
  view = { rows, columns, filtered };
  byId("heading").textContent = heading;
  byId("filtering").hidden = !filtered.length;
  byId("filter").value = filter;
  byId("questions").showModal();
  showQuestions();
}

function showQuestions() {
  const passes = (row) => view.filtered.some((column) => byId("filter").value.includes(data.marks[row][column]));
  view.waiting = view.rows.filter((row) => !view.filtered.length || passes(row));
  byId("matching").textContent = `${view.waiting.length} of ${view.rows.length}`;
  byId("list").replaceChildren();
  byId("questions").scrollTop = 0;
  showMore();
}

function showMore() {
  const { columns } = view;
  for (const row of view.waiting.splice(0, AT_A_TIME)) {
    const card = byId("list").appendChild(element("article", { className: "question" }));
    entryOf(row).then(
      (entry) => card.append(pictures(entry, columns), description(entry, row, columns)),
      () => card.append("Its replies are missing. Keep the folder “replies” beside this page."),
    );
  }
  byId("more").hidden = !view.waiting.length;
}

const isBox = (answer) => Array.isArray(answer) && typeof answer[0] === "number";
const written = (answer) => (isBox(answer) ? answer.map((edge) => edge.toFixed(2)) : [answer].flat()).join(", ");

function pictures(entry, columns) {
  const links = entry.images.map((src) =>
    element("a", { className: "picture", href: src, target: "_blank" }, element("img", { src, alt: "The question's image" })),
  );
  const drawn = overlay();
  const outline = (corners, stroke) => drawn.append(shape("polygon", { points: corners.join(" "), stroke }));
  outline(entry.corners, "#39ff14");
  for (const [, , answer] of columns.map((column) => entry.replies[column])) {
    if (isBox(answer)) outline(cornersOf(answer), "#ff3b30");
  }
  links[0]?.append(...(entry.mask ? [element("img", { className: "mask", src: entry.mask, alt: "" })] : []), drawn);
  return element("div", {}, ...links);
}

function description(entry, row, columns) {
  const [suspect, difficulty] = [suspects.get(row), data.difficulties[row]];
  const about = [entry.id, ...entry.about, ...(difficulty < 0 ? [] : [`difficulty ${difficulty.toFixed(2)}`])];
  const others = data.examinees.map((_, column) => column).filter((column) => !columns.includes(column));
  const shown = [...columns, ...others].filter((column) => column < data.models || data.marks[row][column] !== "m");
  const reply = (column) => {
    const [[text, score, answer], mark] = [entry.replies[column], data.marks[row][column]];
    const verdict = MARKS[mark] + (score % 1 ? ` (${score})` : "") + (answer === null ? "" : `: ${written(answer)}`);
    return element(
      "tr",
      { className: columns.includes(column) ? "chosen" : "" },
      element("th", {}, data.examinees[column]),
      element("td", { className: `mark ${mark}` }, verdict),
      element("td", {}, element("div", { className: "reply" }, text)),
    );
  };
  const doubt = suspect && `${suspect.models.length} able models say ${written(suspect.answer)}, and ${suspect.with_key} give the key.`;
  return element(
    "div",
    {},
    element("div", { className: "quiet about" }, about.join(" · ")),
    element("p", { className: "stem" }, entry.stem),
    ...entry.options.map((option, place) => element("div", {}, `${letterOf(place)}. ${option}`)),
    element("p", { className: "key" }, `Key: ${entry.key || (entry.mask ? "the pale area" : "the green box")}`),
    suspect && element("p", { className: "notice" }, `Suspect, with probability ${suspect.probability.toFixed(2)}: ${doubt}`),
    element("table", { className: "replies" }, ...shown.map(reply)),
  );
}

byId("field").onchange = byId("measure").onchange = showBreakdown;
byId("filter").onchange = showQuestions;
byId("more").onclick = showMore;
byId("suspects")?.addEventListener("click", () => openQuestions("Suspect keys, the likeliest first", [...suspects.keys()], [], "rwum"));
for (const button of document.querySelectorAll("#leads button")) {
  button.onclick = () => openPair(Number(button.dataset.first), Number(button.dataset.second));
}
showRanking();
showBreakdown();
