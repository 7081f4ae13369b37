// A question's images in one place. Flipping between them, or between the panels of one, keeps the zoom.
// What is cut from a view, as a patch or a sheet of photographs is, lies elsewhere and has a zoom of its own.
const MOST_ZOOM = 16;
const WHOLE = [0, 0, 1, 1];
const within = (value, low, high) => Math.min(Math.max(value, low), high);

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function framesOf(entry) {
  const unzoomed = () => ({ zoom: 1, centre: [0.5, 0.5] });
  const lens = unzoomed();
  const frames = entry.images.map((_, image) => {
    const isCut = entry.cut?.includes(image);
    return { image, box: WHOLE, name: `${image + 1}${isCut ? " close-up" : ""}`, lens: isCut ? unzoomed() : lens };
  });
  if (!entry.panels) return frames;
  const isPair = entry.panels.length === 2;
  const names = isPair ? ["Left", "Right"] : ["↖", "↗", "↙", "↘"];
  const panels = entry.panels.map((box, panel) => ({ image: 0, panel, box, name: names[panel], lens }));
  return [{ ...frames[0], name: isPair ? "Both" : "All" }, ...panels, ...frames.slice(1)];
}

class Picture {
  constructor(entry) {
    [this.entry, this.frames, this.sheets] = [entry, framesOf(entry), []];
    this.stage = element("div", { className: "picture" });
    this.tabs = this.frames.map((frame, place) => button(frame.name, () => this.flip(place)));
    this.flips = this.frames.length > 1 && element("div", { className: "flips" }, ...this.tabs);
    this.flip(0);
  }

  sheetOf(place) {
    if (this.sheets[place]) return this.sheets[place];
    const image = element("img", { src: this.entry.images[place], alt: `Image ${place + 1}`, draggable: false });
    const sheet = element("div", { className: "sheet", hidden: true }, image);
    image.onload = () => this.place();
    this.stage.append((this.sheets[place] = sheet));
    if (this.detail) this.draw(place);
    return sheet;
  }

  // Until this is called, the picture holds nothing that a model would not see.
  explain(detail) {
    this.detail = detail;
    this.sheets.forEach((_, place) => this.draw(place));
    this.frames.forEach(({ image, panel }, place) => {
      const dates = detail.dates[image] ?? [];
      const date = dates.length > 1 ? dates[panel] : dates[0];
      if (date) this.tabs[place].append(element("small", {}, ` ${date}`));
    });
    this.place();
  }

  draw(place) {
    const { tints, outlines, box, mask } = this.detail;
    const paths = Object.entries(outlines[place] ?? {}).map(([kind, d]) => shape("path", { class: kind, d }));
    const lines = shape("svg", { class: "outlines" });
    lines.append(...paths);
    const layers = [tints[place] && element("img", { src: tints[place], alt: "", className: "tint" }), lines];
    if (mask && !place) layers.push(element("img", { src: mask, alt: "The key", className: "mask" }));
    if (box && !place) {
      const [left, top, right, bottom] = box.map((share) => 100 * share);
      layers.push(element("div", { className: "box", style: `inset: ${top}% ${100 - right}% ${100 - bottom}% ${left}%` }));
    }
    this.sheets[place].append(...layers.filter(Boolean));
  }

  flip(place) {
    this.shown = (place + this.frames.length) % this.frames.length;
    this.lens = this.frames[this.shown].lens;
    const sheet = this.sheetOf(this.frames[this.shown].image);
    this.sheets.forEach((one) => (one.hidden = one !== sheet));
    this.tabs.forEach((tab, own) => tab.setAttribute("aria-pressed", own === this.shown));
    this.place();
  }

  place() {
    const { image, box: [left, top, right, bottom] } = this.frames[this.shown];
    const sheet = this.sheets[image];
    const { naturalWidth: width, naturalHeight: height } = sheet.firstChild;
    const [across, down, half] = [right - left, bottom - top, 0.5 / this.lens.zoom];
    this.lens.centre = this.lens.centre.map((value) => within(value, half, 1 - half));
    const [x, y] = [left + across * (this.lens.centre[0] - half), top + down * (this.lens.centre[1] - half)];
    sheet.style = `width: ${(100 * this.lens.zoom) / across}%; transform: translate(${-100 * x}%, ${-100 * y}%)`;
    this.stage.classList.toggle("zoomed", this.lens.zoom > 1);
    if (!width) return;
    this.stage.style.setProperty("--aspect", (width * across) / (height * down));
    sheet.querySelector("svg")?.setAttribute("viewBox", `0 0 ${width} ${height}`);
  }

  // `about` stays where it is. It runs from 0 to 1 across the stage.
  zoomTo(wanted, about = [0.5, 0.5]) {
    const zoom = within(wanted, 1, MOST_ZOOM);
    this.lens.centre = this.lens.centre.map((value, axis) => value + (about[axis] - 0.5) * (1 / this.lens.zoom - 1 / zoom));
    this.lens.zoom = zoom;
    this.place();
  }

  allowZoom() {
    const pointOf = (event) => {
      const { left, top, width, height } = this.stage.getBoundingClientRect();
      return [(event.clientX - left) / width, (event.clientY - top) / height];
    };
    this.entry.images.forEach((_, place) => this.sheetOf(place)); // So that a flip does not flash.
    this.stage.onwheel = (event) => {
      event.preventDefault();
      this.zoomTo(this.lens.zoom * Math.exp(-within(event.deltaY, -100, 100) / 400), pointOf(event));
    };
    this.stage.onpointerdown = (press) => {
      if (press.button) return;
      const [from, centre] = [pointOf(press), this.lens.centre];
      let hasMoved = false;
      this.stage.setPointerCapture(press.pointerId);
      this.stage.onpointermove = (event) => {
        hasMoved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 4;
        this.lens.centre = pointOf(event).map((value, axis) => centre[axis] - (value - from[axis]) / this.lens.zoom);
        this.place();
      };
      this.stage.onpointerup = () => hasMoved || this.zoomTo(this.lens.zoom < 4 ? this.lens.zoom * 2.5 : 1, from);
      this.stage.onlostpointercapture = () => (this.stage.onpointermove = this.stage.onpointerup = null);
    };
  }
}
