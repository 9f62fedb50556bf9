// Pans and zooms an element with the pointer and the wheel. A point p of the scene is shown at p * scale + (x, y).

const [SMALLEST, LARGEST] = [0.002, 3];
const MARGIN = 24;
const [BELOW_TOOLS, ABOVE_KEY] = [52, 36];

export class Camera {
  constructor(element, onMove, onClick) {
    Object.assign(this, { element, onMove, x: 0, y: 0, scale: 1 });
    element.addEventListener("wheel", (event) => this.wheeled(event), { passive: false });
    element.addEventListener("pointerdown", (event) => event.button === 0 && this.drag(event, onClick));
  }

  get size() {
    return this.element.getBoundingClientRect();
  }

  /** The part of the scene that is in view. */
  get view() {
    const { width, height } = this.size;
    return { x: -this.x / this.scale, y: -this.y / this.scale, width: width / this.scale, height: height / this.scale };
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.onMove();
  }

  zoom(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const scale = Math.max(SMALLEST, Math.min(this.scale * factor, LARGEST));
    const change = 1 - scale / this.scale;
    this.scale = scale;
    this.pan((x - this.x) * change, (y - this.y) * change);
  }

  /** Shows all of the scene, or its top if that would take a scale below `least`. */
  fit(scene, least = SMALLEST) {
    const { width, height } = this.size;
    const whole = Math.min((width - 2 * MARGIN) / scene.width, (height - ABOVE_KEY - BELOW_TOOLS) / scene.height);
    this.scale = Math.max(least, Math.min(whole, 1.15));
    this.x = (width - scene.width * this.scale) / 2;
    this.y = Math.max(BELOW_TOOLS, (height - scene.height * this.scale) / 2);
    this.onMove();
  }

  /** Brings a box into view, at a scale at which it can be read. */
  reveal(box) {
    const view = this.view;
    const across = box.x > view.x && box.x + box.width < view.x + view.width;
    if (this.scale > 0.6 && across && box.y > view.y && box.y + box.height < view.y + view.height) return;
    this.scale = Math.max(this.scale, 0.9);
    this.x = this.size.width / 2 - (box.x + box.width / 2) * this.scale;
    this.y = this.size.height / 2 - (box.y + box.height / 2) * this.scale;
    this.onMove();
  }

  wheeled(event) {
    event.preventDefault();
    const { left, top } = this.size;
    const step = Math.max(-40, Math.min(event.deltaY, 40));
    // A pinch arrives as a wheel with Ctrl held.
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-step / 120), event.clientX - left, event.clientY - top);
    else this.pan(-event.deltaX, -event.deltaY);
  }

  drag(down, onClick) {
    const dragging = new AbortController();
    let last = null;
    const move = (event) => {
      if (!last && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < 4) return;
      this.pan(event.clientX - (last ?? down).clientX, event.clientY - (last ?? down).clientY);
      last = event;
    };
    const end = (event) => {
      dragging.abort();
      if (!last && event.type === "pointerup") onClick(down);
    };
    for (const [type, listener] of Object.entries({ pointermove: move, pointerup: end, pointercancel: end })) {
      addEventListener(type, listener, { signal: dragging.signal });
    }
  }
}
