"use strict";
const HALF_OPENING_M = 0.042;  // The gripper as it is drawn.
const HALF_FINGER_WIDTH_M = 0.012;
const MIN_DRAG_M = 0.01;  // A shorter drag leaves the yaw as it is.
const element = (id) => document.getElementById(id);
const canvas = element("table"), picture = new Image(), headers = { "X-Key": location.hash.slice(1) };
let state = { prompt_id: -1, prompt: "" }, pose = null, dragging = false;

const awaitsPose = () => state.prompt === "grasp" || state.prompt === "place";

function draw() {
  element("act").disabled = !(awaitsPose() && pose);
  element("end").disabled = !awaitsPose();
  element("go").hidden = state.prompt !== "confirm";
  canvas.className = awaitsPose() ? "" : "busy";
  if (!picture.naturalWidth) return;
  canvas.height = (canvas.width * picture.naturalHeight) / picture.naturalWidth;
  const context = canvas.getContext("2d"), scale = canvas.width / state.width_m;
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  if (!pose) return;
  context.translate(pose.right * canvas.width, (1 - pose.up) * canvas.height);
  context.rotate(-pose.yaw);
  context.beginPath();
  context.arc(0, 0, 3, 0, 2 * Math.PI);
  for (const side of [-HALF_OPENING_M, HALF_OPENING_M]) {
    context.moveTo(side * scale, -HALF_FINGER_WIDTH_M * scale);
    context.lineTo(side * scale, HALF_FINGER_WIDTH_M * scale);
  }
  for (const [color, width] of [["black", 7], ["white", 3]]) {
    Object.assign(context, { strokeStyle: color, lineWidth: width, lineCap: "round" });
    context.stroke();
  }
}

function pointerPosition(event) {
  const box = canvas.getBoundingClientRect();
  return { right: (event.clientX - box.left) / box.width, up: (box.bottom - event.clientY) / box.height };
}

canvas.onpointerdown = (event) => {
  if (!awaitsPose()) return;
  [pose, dragging] = [{ ...pointerPosition(event), yaw: pose ? pose.yaw : 0 }, true];
  canvas.setPointerCapture(event.pointerId);
  draw();
};
canvas.onpointermove = (event) => {
  if (!dragging || !pose) return;
  const to = pointerPosition(event), x = to.right - pose.right, y = ((to.up - pose.up) * canvas.height) / canvas.width;
  if (Math.hypot(x, y) * state.width_m > MIN_DRAG_M) pose.yaw = Math.atan2(y, x);
  draw();
};
canvas.onpointerup = () => (dragging = false);

for (const id of ["act", "end", "go"]) {
  element(id).onclick = () => {
    state.prompt = "";
    draw();
    const body = JSON.stringify({ prompt_id: state.prompt_id, button: id, ...pose });
    fetch("/answer", { method: "POST", headers, body });
  };
}

async function poll() {
  try {
    const response = await fetch("/state", { headers });
    if (!response.ok) return (element("text").textContent = await response.text());
    const previousId = state.prompt_id;
    state = await response.json();
    if (state.prompt_id !== previousId) [pose, picture.src] = [null, state.picture];
    [element("text").textContent, element("message").textContent] = [state.text, state.message];
    setTimeout(poll, 200);
  } catch {
    state.prompt = "";
    element("text").textContent = "Recording has ended. The terminal says where the demonstrations are.";
  }
  draw();
}

picture.onload = draw;
poll();
