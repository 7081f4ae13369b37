// A question as a card, and by itself with its trace. While keys are hidden, none of this writes what tells one.
const placeOf = (entry) => byId("city")?.querySelector(`[value="${CSS.escape(entry.city)}"]`)?.text.replace(/ \([\d,]+\)$/, "") ?? entry.city;
const linkTo = (entry, properties, ...children) =>
  element("a", { href: addressOf({ id: entry.id, keys: state.keys }), ...properties }, ...children);

function labels(members, hasKey) {
  const [{ task, level, split }] = members;
  const places = hasKey ? [...new Set(members.map(placeOf))] : [];
  return element("div", { className: "labels" },
    level && element("span", { className: `level ${level}` }, level), [words(task), split, ...places].join(" · "));
}

function options(entry) {
  const items = entry.options.map((text, place) => element("li", {}, element("b", {}, String.fromCharCode(65 + place)), ` ${text}`));
  return items.length > 0 && element("ul", { className: "options" }, ...items);
}

function keyOf(entry) {
  const drawn = { box: `The green box, ${entry.key}`, mask: "The green mask" };
  return element("div", { className: "answer" }, drawn[entry.format] ?? entry.key);
}

const doubtsOf = (entry) => entry.doubt.map((name) => element("span", { className: "result doubt" }, name));
const stepsOf = (detail) => element("ol", { className: "explanation" }, ...detail.steps.map((step) => element("li", {}, step)));

function legendOf(detail) {
  const swatch = (rgb) => element("span", { className: "swatch", style: `background: rgb(${rgb.map(Number)})` });
  const items = detail.legend.map(([rgb, meaning]) => element("span", {}, swatch(rgb), ` ${meaning}`));
  return element("p", { className: "legend" }, ...items, detail.tints.some(Boolean) && element("span", {}, "Solid is sure; hatched is possible."));
}

function card(entry) {
  const picture = new Picture(entry);
  const caption = element("figcaption", {}, ...doubtsOf(entry), state.keys && keyOf(entry), linkTo(entry, { className: "id" }, entry.id));
  if (state.keys) {
    detailOf(entry).then((detail) => {
      picture.explain(detail);
      caption.lastChild.before(stepsOf(detail));
    });
  }
  const enlarging = linkTo(entry, { title: "Enlarge", ariaLabel: "Enlarge" }, picture.stage);
  return element("figure", { className: "question" }, enlarging, picture.flips, caption);
}

function example(entry) {
  const picture = new Picture(entry);
  const isDrawn = ["box", "mask"].includes(entry.format);
  return element("figure", { className: "example" }, linkTo(entry, { ariaLabel: "Enlarge" }, picture.stage), picture.flips,
    element("figcaption", {}, labels([entry], false), element("p", { className: "stem" }, entry.question), options(entry),
      state.keys && !isDrawn && keyOf(entry), linkTo(entry, {}, state.keys ? "See why" : "Enlarge")));
}

// Files of the evidence open from a release, and a place opens on a map.
function linked(heading, line) {
  const place = heading === "Place" && line.match(/^([\d.]+)° ([NS]), ([\d.]+)° ([EW])/);
  if (place) {
    const [lat, lon] = [place[2] === "S" ? -place[1] : place[1], place[4] === "W" ? -place[3] : place[3]];
    return [`${line} `, element("a", { href: `https://www.openstreetmap.org/?mlat=${lat}&mlon=${lon}`, rel: "noreferrer" }, "map")];
  }
  if (document.body.dataset.traced) return [line];
  return line.split(/(evidence\/[\w.-]+\w)/).map((part, place) => (place % 2 ? element("a", { href: part }, part) : part));
}

function traceOf(detail) {
  const priors = (detail.priors ?? []).map((prior) => element("figure", {}, element("img", { src: prior.image, alt: "" }),
    element("figcaption", {}, (prior.withheld ? "Withheld. " : "For the writer only. ") + prior.caption)));
  const lines = detail.trace.flatMap(([heading, line]) => [element("dt", {}, heading), element("dd", {}, ...linked(heading, line))]);
  return [element("h3", {}, "Trace"), element("dl", {}, ...lines), element("div", { className: "priors" }, ...priors)];
}

function showQuestion(entry) {
  const [dialog, picture] = [byId("question"), new Picture(entry)];
  const [heading, why] = [labels([entry], false), element("div", { className: "why-right" })];
  const tools = element("div", { className: "tools" }, picture.flips,
    element("div", { className: "flips" },
      button("+", () => picture.zoomTo(picture.lens.zoom * 1.6), { ariaLabel: "Zoom in" }),
      button("−", () => picture.zoomTo(picture.lens.zoom / 1.6), { ariaLabel: "Zoom out" }),
      button("Fit", () => picture.zoomTo(1))));
  const reveal = async () => {
    const detail = await detailOf(entry);
    const shows = element("input", { type: "checkbox", checked: state.evidence, onchange: () => go({ evidence: shows.checked }, true) });
    picture.explain(detail);
    if (detail.legend.length) tools.append(element("label", { className: "switch" }, shows, " Evidence"));
    heading.replaceWith(labels([entry], true));
    why.replaceChildren(keyOf(entry), stepsOf(detail), legendOf(detail), ...traceOf(detail));
  };
  const siblings = entry.set.map((one, place) => linkTo(one, { ariaCurrent: `${one === entry}` }, `${place + 1}`));
  picture.allowZoom();
  dialog.replaceChildren(
    element("header", {}, element("code", {}, entry.id),
      siblings.length > 1 && element("span", { className: "flips" }, "Siblings", ...siblings),
      button("Close", () => dialog.close(), { autofocus: true })),
    element("div", { className: "viewer" }, picture.stage, tools),
    element("div", { className: "text" }, heading, element("p", { className: "stem" }, entry.question), options(entry), ...doubtsOf(entry), why));
  dialog.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && !event.altKey && !event.metaKey) picture.flip(picture.shown + step);
  };
  if (state.keys) reveal();
  else why.append(button("Show this key", reveal));
  if (dialog.open) dialog.querySelector("[autofocus]").focus();
  else dialog.showModal();
}
