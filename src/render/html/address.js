// What the reader has chosen lives in the address, as in #lock=3&q=cache, and nowhere else. So a
// reload, a shared link, Back and Forward all show it. A view is drawn again when its inputs change.

const views = [];
const chosen = key => new URLSearchParams(location.hash.slice(1)).get(key) ?? '';

function addView(inputs, draw) {
  views.push({inputs, draw, drawnFor: null});
}

function drawViews() {
  for (const view of views) {
    const values = JSON.stringify(view.inputs());
    if (values !== view.drawnFor) view.draw();
    view.drawnFor = values;
  }
}

// An empty value is the default. Small steps, such as typing, replace the entry in the history.
function choose(changes, {replace = false} = {}) {
  const address = new URLSearchParams(location.hash.slice(1));
  const before = String(address);
  for (const [key, value] of Object.entries(changes)) {
    if (value) address.set(key, value);
    else address.delete(key);
  }
  if (String(address) === before) return;
  history[replace ? 'replaceState' : 'pushState'](null, '', `#${address}`);
  drawViews();
}

addEventListener('hashchange', drawViews);

const chosenRow = () => rows.get(chosen('lock')) ?? rows.values().next().value;
const sought = () => chosen('q').trim().toLowerCase();
