// Drawings of threads: who blocked whom over time, and the cycle of a deadlock.

const LANES = {width: 1240, left: 170, right: 24, top: 22, row: 18, maxWaits: 600};

function arrow(x1, y1, x2, y2) {
  const degrees = Math.atan2(y2 - y1, x2 - x1) * 180 / Math.PI;
  return [
    svg('line', {class: 'arrow', x1, y1, x2, y2}),
    svg('path', {
      class: 'head', d: 'M0 0L-8 -4L-8 4Z', transform: `translate(${x2} ${y2}) rotate(${degrees})`,
    }),
  ];
}

const hasHold = wait => wait.holder_tid !== null && wait.hold_start_ns !== null && wait.hold_ns !== null;

function longestWaits(locks) {
  return locks.flatMap(lock => lock.longest.map(wait => ({...wait, lock})))
    .filter(wait => wait.start_ns !== null)
    .sort((a, b) => b.wait_ns - a.wait_ns)
    .slice(0, LANES.maxWaits);
}

function describeWait(wait) {
  return [
    h('dt', {}, 'Waiter'),
    h('dd', {}, h('b', {}, threadLabel(wait.tid)), ` waited ${time(wait.wait_ns)} for `,
      h('code', {}, wait.lock.label), ' in ', chain(wait.stack, 1)),
    h('dt', {}, 'Holder'),
    h('dd', {}, hasHold(wait)
      ? [h('b', {}, threadLabel(wait.holder_tid)), ` kept it for ${time(wait.hold_ns)} of contention in `,
        chain(wait.holder_stack, 1)]
      : muted('No hold was sampled for this wait.')),
  ];
}

function threadLanes(waits) {
  if (!waits.length) return h('p', {class: 'muted'}, 'No single waits were recorded for this lock.');
  const {width, left, right, top, row} = LANES;
  const tids = [...new Set(waits.flatMap(wait => hasHold(wait) ? [wait.tid, wait.holder_tid] : [wait.tid]))]
    .sort((a, b) => a - b);
  const endNs = Math.max(report.duration_ns, 1, most(waits, wait => wait.start_ns + wait.wait_ns));
  const height = top + tids.length * row;
  const y = tid => top + (tids.indexOf(tid) + 0.5) * row;
  const status = h('dl', {class: 'sites', 'aria-live': 'polite'});
  const pointer = svg('g');
  const drawing = svg('svg', {
    viewBox: `0 0 ${width} ${height}`, tabindex: 0, role: 'img', onkeydown: onKey,
    'aria-label': 'The longest waits. Left and right go through them, and Enter zooms.',
  });
  let chosen = waits.find(hasHold) ?? waits[0], fromNs = 0, spanNs = endNs, spans = new Map();
  const x = ns => left + Math.min(1, Math.max(0, (ns - fromNs) / spanNs)) * (width - left - right);

  function blame(wait) {
    const releaseNs = Math.min(wait.hold_start_ns + wait.hold_ns, wait.start_ns + wait.wait_ns);
    return hasHold(wait) && releaseNs >= fromNs && releaseNs <= fromNs + spanNs &&
      arrow(x(releaseNs), y(wait.holder_tid), x(releaseNs), y(wait.tid));
  }

  function choose(wait) {
    drawing.querySelectorAll('.chosen').forEach(span => span.classList.remove('chosen'));
    spans.get(wait).forEach(span => span?.classList.add('chosen'));
    chosen = wait;
    fill(pointer, blame(wait));
    fill(status, describeWait(wait));
  }

  function zoom(wait) {
    const zoomIn = spanNs === endNs;
    spanNs = zoomIn ? Math.min(endNs, Math.max(6 * wait.wait_ns, 1000)) : endNs;
    fromNs = Math.max(0, Math.min(endNs - spanNs, wait.start_ns + (wait.wait_ns - spanNs) / 2));
    chosen = wait;
    draw();
  }

  function onKey(event) {
    const step = {ArrowRight: 1, ArrowLeft: -1}[event.key];
    if (!step && event.key !== 'Enter') return;
    event.preventDefault();
    const wasZoomed = spanNs !== endNs;
    if (!step) return zoom(chosen);
    choose(waits[(waits.indexOf(chosen) + step + waits.length) % waits.length]);
    if (wasZoomed) {
      spanNs = endNs;
      zoom(chosen);
    }
  }

  function span(wait, kind, tid, startNs, lengthNs) {
    if (startNs > fromNs + spanNs || startNs + lengthNs < fromNs) return null;
    return svg('rect', {
      class: `span ${kind}`, x: x(startNs), width: Math.max(3, x(startNs + lengthNs) - x(startNs)),
      y: y(tid) - 6, height: 12, onmouseenter: () => choose(wait), onclick: () => zoom(wait),
    });
  }

  function draw() {
    spans = new Map(waits.map(wait => [wait, [
      span(wait, 'wait', wait.tid, wait.start_ns, wait.wait_ns),
      hasHold(wait) ? span(wait, 'hold', wait.holder_tid, wait.hold_start_ns, wait.hold_ns) : null,
    ]]));
    fill(drawing,
      roundTicks(spanNs, 10).map(ns => [
        svg('line', {class: 'grid', x1: x(fromNs + ns), x2: x(fromNs + ns), y1: top - 4, y2: height}),
        svg('text', {x: x(fromNs + ns), y: 12, 'text-anchor': 'middle'},
          !fromNs ? tickTime(ns) : ns ? `+${tickTime(ns)}` : time(fromNs)),
      ]),
      tids.map(tid => svg('text', {x: 0, y: y(tid) + 4}, clip(threadLabel(tid), 24))),
      svg('g', {class: 'faint'}, waits.map(blame)), [...spans.values()], pointer);
    choose(chosen);
  }

  draw();
  return [h('div', {class: 'lanes'}, drawing), status];
}

// Thread, the lock that it waits for, that lock's holder, and so on round.
function cycleDrawing(threads) {
  const nodes = threads.flatMap(thread => [
    {kind: 'thread', label: threadLabel(thread.tid), edge: 'waits for'},
    {kind: 'lock', label: brief(thread.waits_for ?? 'a lock'), edge: 'is held by'},
  ]);
  const width = 560, box = {width: 200, height: 30}, row = 84, pad = 4;
  const rows = threads.length;
  // Down the right and up the left.
  const centres = nodes.map((_, i) => ({
    x: i && i <= rows ? width - box.width / 2 : box.width / 2,
    y: 30 + row * (i === 0 ? 0 : i <= rows ? i - 1 : nodes.length - i),
  }));
  const edge = (node, i) => {
    const from = centres[i], to = centres[(i + 1) % nodes.length];
    const dx = Math.sign(to.x - from.x) * (box.width / 2 + pad);
    const dy = Math.sign(to.y - from.y) * (box.height / 2 + pad);
    const shift = rows > 1 ? 0 : i ? 10 : -10;
    return [
      arrow(from.x + dx, from.y + dy + shift, to.x - dx, to.y - dy + shift),
      svg('text', {
        class: 'edge', x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 + shift + 4, 'text-anchor': 'middle',
      }, node.edge),
    ];
  };
  return svg('svg', {
    class: 'cycle', viewBox: `0 0 ${width} ${60 + row * (rows - 1)}`, role: 'img',
    'aria-label': nodes.map(node => `${node.label} ${node.edge} `).join('') + nodes[0].label,
  }, nodes.map(edge), nodes.map((node, i) => svg('g', {},
    svg('title', {}, node.label),
    svg('rect', {
      class: node.kind, ...box, x: centres[i].x - box.width / 2, y: centres[i].y - box.height / 2,
      rx: node.kind === 'thread' ? box.height / 2 : 3,
    }),
    svg('text', {x: centres[i].x, y: centres[i].y + 5, 'text-anchor': 'middle'}, clip(node.label, 25)))));
}
