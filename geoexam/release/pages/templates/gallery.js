// The address says all that the page shows: `#ID`, `#task=T&level=L`, `#keys=hidden`, or those together.
const PAGE_SIZE = 4;
const form = byId("filters");
const FIELDS = [...form.querySelectorAll("select")].map((select) => select.name);
const FILTERS = [...FIELDS, ...(byId("find") ? ["find"] : [])];
const SWITCHES = ["keys", "evidence"];
let state = {};
let matching = [];

function stateOf(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const id = [...given.keys()].find((name) => !given.get(name) && !byId(name) && !SWITCHES.includes(name));
  const filters = FILTERS.map((name) => [name, given.get(name) ?? ""]);
  return { id, ...Object.fromEntries([...filters, ...SWITCHES.map((name) => [name, given.get(name) !== "hidden"])]) };
}

function addressOf(shown) {
  const filters = FILTERS.filter((name) => shown[name]).map((name) => [name, shown[name]]);
  const hidden = SWITCHES.filter((name) => shown[name] === false).map((name) => [name, "hidden"]);
  return `#${[shown.id, `${new URLSearchParams([...filters, ...hidden])}`].filter(Boolean).join("&")}`;
}

function go(changes, replaces = false) {
  const next = { ...state, ...changes };
  history[replaces ? "replaceState" : "pushState"](null, "", addressOf(next));
  show(next);
}

function row(members) {
  const [first] = members;
  return element("article", { className: "set" }, labels(members, state.keys),
    element("p", { className: "stem" }, first.question), options(first),
    element("div", { className: first.panels?.length === 2 ? "cards wide" : "cards" }, ...members.map(card)));
}

function showMore(count = PAGE_SIZE) {
  const shown = byId("sets").childElementCount;
  byId("sets").append(...matching.slice(shown, shown + count).map(row));
  byId("more").hidden = shown + count >= matching.length;
}

// Whole sets match, so that a filter does not say which sibling is of a place.
function filter() {
  const [sought, chosen] = [(state.find ?? "").trim().toLowerCase(), FIELDS.filter((name) => state[name])];
  const says = (entry) => entry.id.startsWith(sought) || entry.question.toLowerCase().includes(sought);
  const fits = (members) => chosen.every((name) => members.flatMap((entry) => entry[name]).includes(state[name])) && members.some(says);
  matching = [...sets.values()].filter(fits);
  byId("matching").textContent = `${counted(matching.flat().length, "question")} in ${counted(matching.length, "set")}`;
}

function show(next) {
  const last = state;
  const changed = (names) => names.some((name) => next[name] !== last[name]);
  state = next;
  for (const name of FILTERS) if (form[name].value !== state[name]) form[name].value = state[name];
  for (const name of SWITCHES) document.body.classList.toggle(`hide-${name}`, !(form[name].checked = state[name]));
  if (changed([...FILTERS, "keys"])) {
    const count = changed(FILTERS) ? PAGE_SIZE : Math.max(PAGE_SIZE, byId("sets").childElementCount);
    filter();
    byId("sets").replaceChildren();
    showMore(count);
  }
  const examples = byId("examples");
  if (changed(["keys"])) examples?.replaceChildren(...examples.dataset.ids.split(" ").filter(Boolean).flatMap(entriesNamed).map(example));
  if (changed(["id", "keys"])) showNamed(state.id);
  const isFiltered = FILTERS.some((name) => state[name]);
  if (changed(FILTERS) && (isFiltered || "keys" in last) && !form.contains(document.activeElement)) byId("gallery").scrollIntoView();
}

function showNamed(id) {
  const named = id ? entriesNamed(id) : [];
  if (named.length === 1) return showQuestion(named[0]);
  byId("question").close();
  byId("question").replaceChildren();
  if (!id) return;
  byId("matching").textContent = `${named.length ? counted(named.length, "id") + " start" : "No id starts"} with ${id}.`;
  byId("gallery").scrollIntoView();
}

// Once hidden, keys stay so until their box is ticked, whatever address Back or a link leads to.
function follow() {
  const next = stateOf(location.hash);
  if (state.keys === false && next.keys) go({ ...next, keys: false }, true);
  else show(next);
}

form.onsubmit = (event) => {
  event.preventDefault();
  const named = entriesNamed(state.find.trim());
  if (named.length === 1) go({ id: named[0].id });
};
form.oninput = ({ target: { name, type, checked, value } }) => {
  if (type === "checkbox") return go({ [name]: checked }, true);
  go({ [name]: value, id: undefined }, type === "search" && state.find !== "");
  if (form.getBoundingClientRect().top < 1) byId("gallery").scrollIntoView();
};
document.onclick = (event) => {
  const [link, chip] = [event.target.closest('a[href^="#"]'), event.target.closest(".chip")];
  if (chip && state.keys) go({ id: chip.dataset.id });
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [section, { id, keys, evidence, ...filters }] = [byId(link.hash.slice(1)), stateOf(link.hash)];
  if (section) section.scrollIntoView();
  else if (id) go({ id }, Boolean(state.id));
  else {
    go({ ...filters, id });
    byId("gallery").scrollIntoView();
  }
};
byId("question").onclose = () => byId("question").open || entriesNamed(state.id ?? "-").length !== 1 || go({ id: undefined });
byId("more").onclick = () => showMore(2 * PAGE_SIZE);
addEventListener("hashchange", follow);
follow();
if (document.body.dataset.traced && !state.id) go({ id: document.body.dataset.traced }, true);
