"use strict";
const JAW_M = 0.042, FINGER_M = 0.012, DRAG_M = 0.01;
const part = (id) => document.getElementById(id);
const canvas = part("table"), picture = new Image(), headers = { "X-Key": location.hash.slice(1) };
let state = { turn: -1, asks: "" }, pose = null, dragging = false;

const posing = () => state.asks === "grasp" || state.asks === "place";

function draw() {
  part("act").disabled = !(posing() && pose);
  part("end").disabled = !posing();
  part("go").hidden = state.asks !== "confirm";
  canvas.className = posing() ? "" : "busy";
  if (!picture.naturalWidth) return;
  canvas.height = (canvas.width * picture.naturalHeight) / picture.naturalWidth;
  const pen = canvas.getContext("2d"), scale = canvas.width / state.width_m;
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  if (!pose) return;
  pen.translate(pose.right * canvas.width, (1 - pose.up) * canvas.height);
  pen.rotate(-pose.yaw);
  pen.beginPath();
  pen.arc(0, 0, 3, 0, 2 * Math.PI);
  for (const side of [-JAW_M, JAW_M]) {
    pen.moveTo(side * scale, -FINGER_M * scale);
    pen.lineTo(side * scale, FINGER_M * scale);
  }
  for (const [color, width] of [["black", 7], ["white", 3]]) {
    Object.assign(pen, { strokeStyle: color, lineWidth: width, lineCap: "round" });
    pen.stroke();
  }
}

function pointed(event) {
  const box = canvas.getBoundingClientRect();
  return { right: (event.clientX - box.left) / box.width, up: (box.bottom - event.clientY) / box.height };
}

canvas.onpointerdown = (event) => {
  if (!posing()) return;
  [pose, dragging] = [{ ...pointed(event), yaw: pose ? pose.yaw : 0 }, true];
  canvas.setPointerCapture(event.pointerId);
  draw();
};
canvas.onpointermove = (event) => {
  if (!dragging || !pose) return;
  const to = pointed(event), x = to.right - pose.right, y = ((to.up - pose.up) * canvas.height) / canvas.width;
  if (Math.hypot(x, y) * state.width_m > DRAG_M) pose.yaw = Math.atan2(y, x);
  draw();
};
canvas.onpointerup = () => (dragging = false);

for (const id of ["act", "end", "go"]) {
  part(id).onclick = () => {
    state.asks = "";
    draw();
    fetch("/answer", { method: "POST", headers, body: JSON.stringify({ turn: state.turn, do: id, ...pose }) });
  };
}

async function follow() {
  try {
    const response = await fetch("/state", { headers });
    if (!response.ok) return (part("text").textContent = await response.text());
    const turn = state.turn;
    state = await response.json();
    if (state.turn !== turn) [pose, picture.src] = [null, state.picture];
    [part("text").textContent, part("news").textContent] = [state.text, state.news];
    setTimeout(follow, 200);
  } catch {
    [state.asks, part("text").textContent] = ["", "That is all. The terminal says where the demonstrations are."];
  }
  draw();
}

picture.onload = draw;
follow();
