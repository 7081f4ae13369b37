// Shows a question's images, each in a pane that zooms and pans by itself. Points run from 0 to 1 across an image.
const MOST_ZOOM = 32;
const CLICK_PX = 4;
const within = (value, low, high) => Math.min(Math.max(value, low), high);

class Pane {
  // `tool` may have `drag(from, to)` and `click(point)`. Where it drags, Shift or another button pans.
  constructor(src, label, tool = {}) {
    this.tool = tool;
    this.image = element("img", { src, alt: label ?? "The question's image", onload: () => this.fit() });
    this.drawn = overlay();
    this.sheet = element("div", { className: "sheet" }, this.image, this.drawn);
    const className = tool.drag || tool.click ? "pane drawing" : "pane";
    this.frame = element("div", { className }, this.sheet, label && element("b", {}, label));
    this.frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.frame.onpointerdown = (event) => this.press(event);
    this.frame.oncontextmenu = (event) => event.preventDefault();
    this.fit();
  }

  fit() {
    [this.zoom, this.centre] = [1, [0.5, 0.5]];
    this.place();
  }

  place() {
    const { naturalWidth: width, naturalHeight: height } = this.image;
    const { clientWidth: across, clientHeight: down } = this.frame;
    if (!width) return;
    const scale = Math.min(across / width, down / height) * this.zoom;
    this.size = [width * scale, height * scale];
    this.centre = this.centre.map((value) => within(value, 0, 1));
    const [left, top] = [across, down].map((side, axis) => side / 2 - this.centre[axis] * this.size[axis]);
    this.sheet.style = `left: ${left}px; top: ${top}px; width: ${this.size[0]}px; height: ${this.size[1]}px`;
    this.sheet.classList.toggle("magnified", scale >= 4);
  }

  zoomBy(factor, about = this.centre) {
    const zoom = within(this.zoom * factor, 1, MOST_ZOOM);
    this.centre = this.centre.map((value, axis) => about[axis] + ((value - about[axis]) * this.zoom) / zoom);
    this.zoom = zoom;
    if (zoom === 1) this.fit();
    else this.place();
  }

  pointOf(event) {
    const { left, top, width, height } = this.sheet.getBoundingClientRect();
    const point = [(event.clientX - left) / width, (event.clientY - top) / height];
    return point.map((value) => Number(within(value, 0, 1).toFixed(4)));
  }

  wheel(event) {
    event.preventDefault();
    this.zoomBy(Math.exp(-within(event.deltaY, -100, 100) / 400), this.pointOf(event));
  }

  press(start) {
    const [from, centre] = [this.pointOf(start), this.centre];
    const tool = start.button === 0 && !start.shiftKey ? this.tool : {};
    let hasMoved = false;
    this.frame.setPointerCapture(start.pointerId);
    this.frame.onpointermove = (event) => {
      const moved = [event.clientX - start.clientX, event.clientY - start.clientY];
      hasMoved ||= Math.hypot(...moved) > CLICK_PX;
      if (hasMoved && tool.drag) tool.drag(from, this.pointOf(event));
      else if (hasMoved) {
        this.centre = centre.map((value, axis) => value - moved[axis] / this.size[axis]);
        this.place();
      }
    };
    this.frame.onpointerup = () => hasMoved || tool.click?.(from);
    this.frame.onlostpointercapture = () => (this.frame.onpointermove = this.frame.onpointerup = null);
  }

  draw(outlines) {
    const dots = outlines.flat().map((point) => shape("polyline", { points: `${point} ${point}` }));
    this.drawn.replaceChildren(...outlines.map((points) => shape("polygon", { points: points.join(" ") })), ...dots);
  }
}

let panes = [];

function showImages(sources, tool) {
  panes = sources.map((src, place) => new Pane(src, sources.length > 1 ? `Image ${place + 1}` : null, place ? {} : tool));
  byId("panes").style.gridTemplateColumns = `repeat(${Math.ceil(Math.sqrt(sources.length))}, minmax(0, 1fr))`;
  byId("panes").replaceChildren(...panes.map((pane) => pane.frame));
  byId("moving").textContent = `Scroll to zoom. ${tool?.drag ? "Hold Shift and drag" : "Drag"} to move.`;
}

byId("zoom-in").onclick = () => panes.forEach((pane) => pane.zoomBy(1.5));
byId("zoom-out").onclick = () => panes.forEach((pane) => pane.zoomBy(1 / 1.5));
byId("fit").onclick = () => panes.forEach((pane) => pane.fit());
new ResizeObserver(() => panes.forEach((pane) => pane.place())).observe(byId("panes"));
