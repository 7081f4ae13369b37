// Text goes into the page only as text nodes, never as markup.
const PAGE_SIZE = 15;
const FILTERS = ["task", "city", "split", "level"];
const byId = (id) => document.getElementById(id);
const valueOf = (id) => (byId(id) ? byId(id).value.trim() : "");
const counted = (number, noun) => number.toLocaleString("en") + " " + noun + (number === 1 ? "" : "s");

const sets = new Map();
for (const entry of JSON.parse(byId("entries").textContent)) {
  const id = entry.siblings || entry.id;
  sets.set(id, [...(sets.get(id) || []), entry]);
}
let matching = [];

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function overlay(entry) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 " + entry.side + " " + entry.side);
  for (const [kind, outline] of Object.entries(entry.overlay)) {
    if (!outline) continue;
    const path = svg.appendChild(document.createElementNS(namespace, "path"));
    path.setAttribute("class", kind);
    path.setAttribute("d", outline);
  }
  return svg;
}

function sibling(entry) {
  const sought = valueOf("traced") || valueOf("find").toLowerCase();
  const found = sought.length > 3 && entry.id.startsWith(sought);
  const over = (place) =>
    entry.tints?.[place] ? element("img", { src: entry.tints[place], alt: "", className: "tint" }) : overlay(entry);
  const pictures = entry.images.map((src, place) =>
    element("div", { className: "picture" }, element("img", { src, alt: "Image of question " + entry.id }), over(place)));
  const lines = entry.provenance.flatMap(([heading, line]) => [element("dt", {}, heading), element("dd", {}, line)]);
  const priors = (entry.priors || []).map((prior) => element("figure", {},
    element("div", { className: "picture" }, element("img", { src: prior.image, alt: prior.caption, loading: "lazy" })),
    element("figcaption", {}, (prior.withheld ? "Withheld. " : "For the writer only. ") + prior.caption)));
  const details = element("details", { open: found }, element("summary", {}, entry.id),
    element("div", { className: "views" }, ...priors), element("dl", {}, ...lines));
  const steps = (entry.explanation || []).map((step) => element("li", {}, step));
  const explanation = steps.length ? [element("ol", { className: "explanation" }, ...steps)] : [];
  const caption = element("figcaption", {}, element("div", { className: "answer" }, entry.key), ...explanation, details);
  const shown = pictures.length > 1 ? [element("div", { className: "views" }, ...pictures)] : pictures;
  const kind = entry.siblings ? "question" : "question alone";
  return element("figure", { className: found ? kind + " found" : kind }, ...shown, caption);
}

function row(members) {
  const [first] = members;
  const cities = [...new Set(members.map((entry) => entry.city))].join(", ");
  const options = first.options.map((text, place) => element("li", {}, String.fromCharCode(65 + place) + ". " + text));
  return element("article", { className: "set" },
    element("div", { className: "quiet" }, [first.task, cities, first.split, first.level].filter(Boolean).join(" · ")),
    element("h3", {}, first.question),
    element("ul", { className: "options" }, ...options),
    element("div", { className: "siblings" }, ...members.map(sibling)));
}

function showMore() {
  const shown = byId("sets").childElementCount;
  byId("sets").append(...matching.slice(shown, shown + PAGE_SIZE).map(row));
  byId("more").hidden = shown + PAGE_SIZE >= matching.length;
}

function filter() {
  const sought = valueOf("find").toLowerCase();
  const fits = (entry) =>
    FILTERS.every((field) => !valueOf(field) || entry[field] === valueOf(field)) &&
    (entry.id.startsWith(sought) || entry.question.toLowerCase().includes(sought));
  // In order of their ids, which mixes the tasks.
  matching = [...sets.keys()].sort().map((id) => sets.get(id)).filter((members) => members.some(fits));
  byId("matching").textContent = counted(matching.flat().length, "question") + " in " + counted(matching.length, "set");
  byId("sets").replaceChildren();
  showMore();
}

byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", (event) => {
  document.body.classList.toggle("hide-evidence", !byId("show-evidence").checked);
  document.body.classList.toggle("hide-keys", !byId("show-keys").checked);
  if (event.target.type !== "checkbox") filter();
});
// A wide view cannot be judged at the size of a card.
byId("sets").addEventListener("click", (event) => event.target.closest(".picture")?.classList.toggle("enlarged"));
byId("more").addEventListener("click", showMore);
byId("map")?.addEventListener("click", (event) => {
  if (!event.target.dataset.id) return;
  for (const field of FILTERS.filter(byId)) byId(field).value = "";
  byId("find").value = event.target.dataset.id;
  filter();
  byId("gallery").scrollIntoView();
});
filter();
