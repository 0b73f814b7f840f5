// The review page. entries.py describes the entries; their text goes into the page only as textContent.
"use strict";

const SURE = 0.5;
const LEAST_DRAG = 4; // Screen pixels. A shorter drag is a click.

const entries = [...document.querySelectorAll("script.entry")].map((script) => {
  script.remove();
  return JSON.parse(script.textContent);
});
const files = entries.filter((entry) => !entry.error);
let isUnsaved = false;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Showing

function showEntry(entry) {
  const section = add(document.querySelector("main"), "section", { className: entry.isMoving ? "moving" : "" });
  const heading = add(section, "h2", { textContent: entry.name });
  if (entry.error || entry.doubt) {
    add(heading, "span", { textContent: entry.error ? `failed, and not copied: ${entry.error}` : "doubtful" });
  }
  if (entry.error) return;
  entry.tracks = add(section, "div", { className: "tracks" });
  const stills = add(section, "div", { className: "stills" });
  for (const still of entry.stills) showStill(entry, still, stills);
  for (const face of entry.faces) showFace(entry, face);
}

// A picture is loaded only when it comes near the screen, so that a thousand of them open quickly.
const nearScreen = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      if (isIntersecting) for (const image of target.querySelectorAll(".still img:not([src])")) image.src = image.source;
    }
  },
  { rootMargin: "1500px" },
);

function showStill(entry, still, parent) {
  const [width, height] = entry.frames[still.frame];
  const figure = add(parent, "figure");
  still.element = add(figure, "div", { className: "still" });
  still.element.style.aspectRatio = `${width} / ${height}`;
  still.element.style.maxWidth = `min(${Math.max(width, 480)}px, ${(85 * width) / height}vh)`;
  add(still.element, "img", { source: still.image, alt: "" });
  if (entry.frames.length > 1) {
    add(figure, "figcaption", { textContent: describeFrames(entry, still.first, still.last) });
  }
  nearScreen.observe(parent.parentElement);
  still.element.addEventListener("pointerdown", (event) => startDrag(entry, still, event));
}

function describeFrames(entry, first, last) {
  const [start, end] = [entry.frames[first][2], entry.frames[last][2]];
  const frames = first === last ? `frame ${first}` : `frames ${first} to ${last}`;
  return start === null || end === null ? frames : `${start.toFixed(1)} to ${end.toFixed(1)} s, ${frames}`;
}

function showFace(entry, face) {
  face.elements = [];
  for (const still of entry.stills.filter((still) => still.frame in face.boxes)) {
    const button = add(still.element, "button", { className: "box" });
    place(button, face.boxes[still.frame], entry.frames[still.frame]);
    face.elements.push(button);
  }
  if (face.thumbnails.length) {
    const button = add(entry.tracks, "button", { className: "track" });
    const frames = Object.keys(face.boxes).map(Number);
    for (const src of face.thumbnails) add(button, "img", { src, alt: "", loading: "lazy" });
    add(button, "span", { textContent: describeFrames(entry, frames[0], frames.at(-1)) });
    face.elements.push(button);
  }
  for (const button of face.elements) button.addEventListener("click", () => toggle(entry, face));
  showState(face);
}

function place(element, [left, top, right, bottom], [width, height]) {
  const percent = (length, whole) => `${(100 * length) / whole}%`;
  Object.assign(element.style, {
    left: percent(left, width),
    top: percent(top, height),
    width: percent(right - left, width),
    height: percent(bottom - top, height),
    // A small box lies above a large one, so that each can be clicked.
    zIndex: 1000 - Math.round(999 * Math.min(Math.sqrt(((right - left) * (bottom - top)) / (width * height)), 1)),
  });
}

function showState(face) {
  for (const button of face.elements) {
    button.classList.toggle("visible", face.visible);
    button.classList.toggle("weak", !face.visible && face.confidence < SURE);
    const name = face.track ? `track ${face.track}` : face.label || "box";
    button.title = `${name}, confidence ${face.confidence.toFixed(2)}: ${face.visible ? "left visible" : "covered"}`;
  }
}

function showStatus() {
  const count = (items) => items.length.toLocaleString("en");
  const faces = files.flatMap((entry) => entry.faces);
  document.getElementById("status").textContent =
    `Files: ${count(files)}, of which doubtful and shown first: ${count(files.filter((entry) => entry.doubt))}. ` +
    `Covered: ${count(faces.filter((face) => !face.visible))}. ` +
    `Left visible: ${count(faces.filter((face) => face.visible))}.` +
    (isUnsaved ? " Not saved." : "");
}

// Editing

function toggle(entry, face) {
  face.visible = !face.visible;
  if (face.visible) {
    // Weak boxes on the face would still patch it. They come back if the face is covered again.
    face.alsoUncovered = face.weakOnIt.map((index) => entry.faces[index]).filter((f) => !f.visible && f.confidence < 1);
  } else if (!face.alsoUncovered) {
    face.confidence = 1; // A person has asked for this box, so it is always painted whole.
  }
  for (const weak of face.alsoUncovered ?? []) {
    weak.visible = face.visible;
    showState(weak);
  }
  if (!face.visible) delete face.alsoUncovered;
  showState(face);
  markUnsaved();
}

function startDrag(entry, still, start) {
  if (start.button !== 0) return;
  const size = entry.frames[still.frame];
  const pointAt = (event) => {
    const bounds = still.element.getBoundingClientRect();
    const fractions = [(event.clientX - bounds.left) / bounds.width, (event.clientY - bounds.top) / bounds.height];
    return fractions.map((fraction, axis) => Math.min(Math.max(fraction, 0), 1) * size[axis]);
  };
  const [x0, y0] = pointAt(start);
  let outline, box;

  function move(event) {
    const lengths = [event.clientX - start.clientX, event.clientY - start.clientY].map(Math.abs);
    if (!outline && Math.min(...lengths) < LEAST_DRAG) return;
    if (!outline) {
      outline = add(still.element, "div", { className: "box" });
      still.element.setPointerCapture(start.pointerId); // So that ending on a box is no click on that box.
    }
    const [x1, y1] = pointAt(event);
    box = [...[Math.min(x0, x1), Math.min(y0, y1)].map(Math.floor), ...[Math.max(x0, x1), Math.max(y0, y1)].map(Math.ceil)];
    place(outline, box, size);
  }

  function end(event) {
    listening.abort();
    outline?.remove();
    if (event.type === "pointerup" && box && box[2] - box[0] > 1 && box[3] - box[1] > 1) addFace(entry, still, box);
  }

  const listening = new AbortController();
  for (const [type, listener] of Object.entries({ pointermove: move, pointerup: end, pointercancel: end })) {
    window.addEventListener(type, listener, { signal: listening.signal });
  }
}

function addFace(entry, still, box) {
  const track = entry.isMoving ? entry.faces.reduce((last, face) => Math.max(last, face.track ?? 0), 0) + 1 : null;
  const face = { confidence: 1, label: "", track, visible: false, boxes: {}, thumbnails: [], weakOnIt: [] };
  for (let frame = still.first; frame <= still.last; frame++) face.boxes[frame] = box;
  entry.faces.push(face);
  showFace(entry, face);
  markUnsaved();
}

function markUnsaved() {
  isUnsaved = true;
  showStatus();
}

// Saving

function recordsOf(entry) {
  const records = entry.frames.map(([width, height, time], frame) => ({
    path: entry.path,
    ...(entry.frames.length > 1 && { frame, frames: entry.frames.length }),
    ...(time !== null && { time }),
    width,
    height,
    detections: [],
    visible: [],
  }));
  for (const { boxes, confidence, label, track, visible } of entry.faces) {
    for (const [frame, box] of Object.entries(boxes)) {
      const detection = { box, confidence, ...(label && { label }), ...(track && { track }) };
      records[frame][visible ? "visible" : "detections"].push(detection);
    }
  }
  return records;
}

function save() {
  const lines = files.flatMap(recordsOf).map((record) => JSON.stringify(record) + "\n");
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  Object.assign(document.createElement("a"), { href, download: "boxes.jsonl" }).click();
  isUnsaved = false;
  showStatus();
}

const urgency = (entry) => (entry.error ? -1 : entry.doubt);
for (const entry of [...entries].sort((first, second) => urgency(second) - urgency(first))) showEntry(entry);
showStatus();
Object.assign(document.getElementById("save"), { onclick: save, disabled: false });
window.addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
