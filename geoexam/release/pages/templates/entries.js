// The questions, and their details, which are loaded as they are needed.
const byId = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Text goes into the page only as text nodes, never as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const button = (text, onclick, more) => element("button", { type: "button", onclick, ...more }, text);

// In order of their ids, which mixes the tasks and tells nothing of the keys.
const inOrder = (one, other) => (one < other ? -1 : one > other ? 1 : 0);
const entries = JSON.parse(byId("entries").textContent).sort((one, other) => inOrder(one.id, other.id));
const doubts = Object.entries(JSON.parse(byId("doubts").textContent)).map(([name, ids]) => [name, new Set(ids)]);
const sets = new Map();
for (const entry of entries) {
  entry.doubt = doubts.filter(([, ids]) => ids.has(entry.id)).map(([name]) => name);
  const id = entry.siblings || entry.id;
  if (!sets.has(id)) sets.set(id, []);
  entry.set = sets.get(id);
  entry.set.push(entry);
}
const entriesNamed = (start) => entries.filter((entry) => entry.id.startsWith(start.toLowerCase()));

const parts = new Map();
const details = {};
const addDetails = (part) => Object.assign(details, part);

// An entry holds its detail, or the number of the part that does.
async function detailOf(entry) {
  if (typeof entry.detail === "object") return entry.detail;
  const src = `report/${entry.detail}.js`;
  if (!parts.has(src)) {
    parts.set(src, new Promise((done) => document.head.append(element("script", { src, onload: done, onerror: done }))));
  }
  await parts.get(src);
  const lacking = `${src} is missing. Keep report.html in its release's folder.`;
  return details[entry.id] ?? { steps: [lacking], legend: [], tints: [], outlines: [], dates: [], trace: [] };
}
