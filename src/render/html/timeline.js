// Waiting over the whole trace, and below it the longest waits on a lane for each thread. The lanes'
// window follows from the chosen wait and the zoom, so that wait is never out of view.

const ZOOM_FACTOR = 4;
const allSlots = report.lists.flatMap(list => list.key === 'locks' ? list.rows : [])
  .filter(row => !row.members_help)
  .reduce((sums, row) => Object.assign(sums, row.timeline_ns.map((ns, i) => ns + (sums[i] ?? 0))), []);
const endNs = Math.max(report.duration_ns, 1, most(report.waits, wait => wait.start_ns + wait.length_ns));

function listedWaits() {
  const row = chosenRow();
  return report.waits.filter(wait => !chosen('only') || wait.row === row.id || row.members.includes(wait.row));
}

function chosenWait() {
  const waits = listedWaits(), wait = report.waits[chosen('wait') - 1];
  return waits.includes(wait) ? wait : waits[0];
}

// At the closest, the wait fills a fifth of the window or more.
const closestZoom = wait =>
  Math.max(0, Math.floor(Math.log(endNs / Math.max(1.25 * wait.length_ns, 1000)) / Math.log(ZOOM_FACTOR)));
const chosenZoom = wait => clamp(Math.floor(chosen('zoom')) || 0, 0, closestZoom(wait));

function windowAround(wait) {
  const spanNs = endNs / ZOOM_FACTOR ** chosenZoom(wait);
  return {spanNs, fromNs: clamp(wait.start_ns + (wait.length_ns - spanNs) / 2, 0, endNs - spanNs)};
}

function moveTimeline(key, value) {
  choose({[key]: value}, {replace: chosen(key) !== ''});
  byId('lanes').querySelector('.wait.chosen').parentElement.scrollIntoView({block: 'nearest'});
}

function chooseWait(wait) {
  if (wait) moveTimeline('wait', report.waits.indexOf(wait) + 1);
}

function stepThroughWaits(step) {
  const waits = listedWaits();
  chooseWait(waits[waits.indexOf(chosenWait()) + step]);
}

function zoomTo(level) {
  const wait = chosenWait();
  if (wait) moveTimeline('zoom', clamp(level(chosenZoom(wait)), 0, closestZoom(wait)));
}

const TIMELINE_CONTROLS = [
  {label: 'Longer', key: 'ArrowLeft', act: () => stepThroughWaits(-1)},
  {label: 'Shorter', key: 'ArrowRight', act: () => stepThroughWaits(1)},
  {label: 'Zoom in', key: '+', act: () => zoomTo(level => level + 1)},
  {label: 'Zoom out', key: '-', act: () => zoomTo(level => level - 1)},
  {label: 'Whole trace', key: 'Escape', act: () => zoomTo(() => 0)},
  {key: 'Enter', act: () => zoomTo(level => level ? 0 : Infinity)},
];

function overview() {
  const row = chosenRow(), wait = chosenWait();
  const {fromNs, spanNs} = wait ? windowAround(wait) : {};
  const own = row.list.key !== 'idle' && row.timeline_ns.length > 0;
  return [
    barChart('Waiting over the whole trace',
      [...slotBars(allSlots, 'all'), ...own ? slotBars(row.timeline_ns) : []],
      timeAxis(0, report.duration_ns),
      {overlay: spanNs < endNs && h('b', {class: 'window', style: across(fromNs / endNs, (fromNs + spanNs) / endNs)})}),
    h('p', {class: 'key muted'}, h('span', {}, h('i', {class: 'all'}), 'all locks'),
      own && h('span', {}, h('i'), `${row.label} ${row.name}`)),
  ];
}

function lanes(waits, current) {
  const {fromNs, spanNs} = windowAround(current);
  const x = ns => clamp((ns - fromNs) / spanNs, 0, 1);
  const threads = new Map(waits.flatMap(wait => [wait, wait.hold ?? wait]).map(span => [span.tid, span.thread]));
  const tids = [...threads.keys()].sort((a, b) => a - b);
  const tracks = new Map(tids.map(tid => [tid, h('div', {class: 'track'})]));
  const addSpan = (wait, tone, {tid, start_ns: startNs, length_ns: lengthNs}) => {
    if (startNs > fromNs + spanNs || startNs + lengthNs < fromNs) return;
    tracks.get(tid).append(h('i', {
      class: `${tone}${wait === current ? ' chosen' : ''}`, title: `${time(lengthNs)}, ${rows.get(wait.row).name}`,
      style: across(x(startNs), x(startNs + lengthNs)), onclick: () => chooseWait(wait),
    }));
  };
  for (const wait of waits) {
    addSpan(wait, 'wait', wait);
    if (wait.hold) addSpan(wait, 'hold', wait.hold);
  }
  if (current.hold && current.hold.tid !== current.tid) {
    const {tid, start_ns: startNs, length_ns: holdNs} = current.hold;
    const lanesDown = tids.indexOf(current.tid) - tids.indexOf(tid);
    tracks.get(tid).append(h('b', {
      class: `arrow ${lanesDown > 0 ? 'down' : 'up'}`,
      style: {
        left: percent(x(Math.min(startNs + holdNs, current.start_ns + current.length_ns))),
        height: percent(Math.abs(lanesDown)),
      },
    }));
  }
  return [timeAxis(fromNs, spanNs), tids.map(tid => h('div', {class: 'lane'},
    h('span', {title: threads.get(tid)}, threads.get(tid)), tracks.get(tid)))];
}

function setUpLanes(card) {
  const status = h('div', {id: 'wait', class: 'panel', 'aria-live': 'polite'});
  const box = h('div', {
    id: 'lanes', tabindex: 0, role: 'group',
    'aria-label': 'The longest waits. Left and right go through them; plus, minus and Enter zoom.',
    onkeydown: event => {
      const control = TIMELINE_CONTROLS.find(({key}) => key === event.key);
      if (!control || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      control.act();
    },
  });
  const only = button('Only the chosen lock', () => choose({only: chosen('only') ? '' : 1}));
  card.append(
    h('div', {class: 'bar'}, h('h2', {}, 'Who blocked whom'), h('div', {class: 'buttons'},
      TIMELINE_CONTROLS.filter(({label}) => label).map(({label, act}) => button(label, act)), only)),
    status, box,
    h('p', {class: 'key muted'}, h('span', {}, h('i'), 'waiting'),
      h('span', {}, h('i', {class: 'hold'}), 'holding while others waited'),
      'Only each lock\'s longest sampled waits are drawn.'));

  addView(() => [chosen('wait'), chosen('zoom'), chosen('only') && chosenRow().id], () => {
    const waits = listedWaits(), wait = chosenWait(), place = waits.indexOf(wait) + 1;
    only.setAttribute('aria-pressed', chosen('only') !== '');
    fill(box, wait && lanes(waits, wait));
    fill(status, !wait ? muted('No single waits were recorded for this lock.') : [
      h('h3', {}, place === 1 ? `The longest of ${waits.length}` : `Number ${place} of ${waits.length}, by length`),
      sectionList(wait.sections),
    ]);
    if (wait) scrollWithin(box, box.querySelector('.wait.chosen').parentElement, HEADING_PX);
  });
}

function setUpTimeline() {
  const card = byId('timeline');
  if (allSlots.length) {
    const chart = h('div', {class: 'panel'});
    card.append(h('h2', {}, 'Waiting over the whole trace', muted(' threads waiting, estimated')), chart);
    addView(() => [chosenRow().id, chosen('wait'), chosen('zoom'), chosen('only')], () => fill(chart, overview()));
  }
  if (report.waits.length) setUpLanes(card);
}
