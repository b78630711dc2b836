// Zoomable flame graphs, drawn from the top down. Each frame is a button.

const FLAME_ROW_PX = 22;
const FLAME_MIN_SHARE = 0.003;

// Stacks are [index, weight]. With the call site on top, those that lost their outer frames still merge.
function flameTree(stacks, outerFirst) {
  const newNode = (frame, parent) => ({frame, parent, weight: 0, children: new Map()});
  const root = newNode({label: 'all', place: ''}, null);
  for (const [index, weight] of stacks) {
    let node = root;
    root.weight += weight;
    for (const frame of outerFirst ? framesOf(index).reverse() : framesOf(index)) {
      const key = `${frame.label} ${frame.place}`;
      if (!node.children.has(key)) node.children.set(key, newNode(frame, node));
      node = node.children.get(key);
      node.weight += weight;
    }
  }
  return root;
}

function flameGraph(root, {whole, timed, about}) {
  const graph = h('div', {class: 'flame'});
  const status = h('p', {class: 'status code'});
  const buttons = new Map();
  const childrenOf = node => [...node.children.values()].sort((a, b) => b.weight - a.weight);
  const figures = node => about + share(node.weight / whole) + (timed ? `, ${about}${time(node.weight)}` : '');

  function describe(node) {
    const {label, place, source} = node.frame;
    fill(status, h('b', {}, figures(node)), ' ', label, muted(' ', place),
      source && [h('br'), muted(source)]);
  }

  // Only one frame is in the tab order; the arrow keys reach the others.
  function focus(node) {
    if (!buttons.has(node)) return;
    buttons.forEach((button, other) => { button.tabIndex = other === node ? 0 : -1; });
    buttons.get(node).focus();
  }

  function onKey(node, event) {
    const siblings = node.parent ? childrenOf(node.parent) : [];
    const at = siblings.indexOf(node);
    const moves = {
      ArrowUp: node.parent, ArrowDown: childrenOf(node)[0], Escape: root,
      ArrowLeft: siblings[at - 1], ArrowRight: siblings[at + 1],
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    if (event.key === 'Escape') draw(root);
    focus(moves[event.key]);
  }

  function addButton(node, depth, left, width, above) {
    const {frame} = node;
    const found = node !== root && frameMatches(frame, sought());
    buttons.set(node, h('button', {
      type: 'button', tabindex: node === root ? 0 : -1, title: `${frame.label}: ${figures(node)}`,
      class: found ? 'found' : above || node === root ? 'above' : frame.named ? null : 'unnamed',
      style: {top: `${depth * FLAME_ROW_PX}px`, ...across(left, left + width)},
      onclick: () => { draw(node); focus(node); },
      onfocus: () => describe(node), onmouseenter: () => describe(node),
      onkeydown: event => onKey(node, event),
    }, width > 0.04 && `${brief(frame.label)} ${frame.place}`.trim()));
  }

  function draw(zoomed) {
    buttons.clear();
    const ancestors = [];
    for (let node = zoomed.parent; node; node = node.parent) ancestors.unshift(node);
    ancestors.forEach((node, depth) => addButton(node, depth, 0, 1, true));

    let rows = 0;
    const pending = [[zoomed, ancestors.length, 0]];
    for (const [node, depth, left] of pending) {
      addButton(node, depth, left, node.weight / zoomed.weight, false);
      rows = depth + 1;
      let childLeft = left;
      for (const child of childrenOf(node)) {
        const width = child.weight / zoomed.weight;
        if (width >= FLAME_MIN_SHARE) pending.push([child, depth + 1, childLeft]);
        childLeft += width;
      }
    }
    graph.style.height = `${rows * FLAME_ROW_PX}px`;
    fill(graph, [...buttons.values()]);
  }

  draw(root);
  describe(childrenOf(root)[0]);
  return [status, h('div', {class: 'flames'}, graph)];
}
