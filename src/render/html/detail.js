// All that is known of one lock.

const SIDES = {
  holders: {weigh: site => site.blamed_ns},
  waiters: {weigh: site => site.wait_ns},
};
const STATE_TONES = {running: 'quiet', runnable: 'other', asleep: 'hold', lock: 'wait'};
let callSiteFirst = true;

const sideNs = (lock, side) => sum(lock[side], SIDES[side].weigh);
const wholeNs = (lock, side) => Math.max(lock.wait_ns, sideNs(lock, side));
const panel = (title, help, ...children) =>
  h('div', {class: 'panel'}, h('h3', {}, title, help && muted(` ${help}`)), children);

function lockTitle(lock) {
  return [h('code', {}, lock.label), lock.members > 1 && muted(` \u00d7${count(lock.members)}`),
    lock.name_guessed && muted(' (name guessed)')];
}

function lockFacts(lock) {
  const known = (value, show) => value === null ? null : show(value);
  const facts = [
    ['Waited', ABOUT + time(lock.wait_ns)], ['Waits', known(lock.waits, count)],
    ['Median', known(lock.p50_ns, time)], ['99th percentile', known(lock.p99_ns, time)],
    ['Longest', known(lock.max_wait_ns, time)], ['Timeouts', known(lock.timeouts || null, count)],
    ['Kind', lock.kind + (lock.runtime ? ` (${lock.runtime})` : '')], ['Address', lock.address],
    ['Type', lock.type], ['Declared', lock.declared],
  ];
  return h('dl', {class: 'facts'}, facts.filter(([, value]) => value !== null)
    .map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))));
}

function blamePanels(lock) {
  const parts = [
    {label: 'while it was held', weight: sideNs(lock, 'holders'), tone: 'hold'},
    {label: 'hand-off: released, but the woken thread had yet to run', weight: lock.handoff_ns, tone: 'other'},
    {label: 'holder not known', weight: lock.unattributed_ns, tone: 'grey'},
  ];
  const activities = lock.holder_time.map(part =>
    ({label: part.label, weight: part.share, tone: STATE_TONES[part.state]}));
  return [
    parts.some(part => part.weight > 0) &&
      panel('Where the waiting went', null, splitBar(parts, wholeNs(lock, 'holders'), ABOUT_SHARE)),
    activities.length > 0 && panel('What the holder was doing', 'sampled', splitBar(activities, 1, '~')),
  ];
}

function flamePanel(lock, side, sought) {
  const [title, help] = side === 'waiters' ? ['Waiters', 'the code that was kept waiting']
    : lock.idle ? ['Wakers', 'the code that ended the waits']
      : ['Holders', 'the code that kept others waiting: the fix is usually here'];
  const root = flameTree(lock[side], SIDES[side].weigh, callSiteFirst);
  const node = panel(title, help,
    lock[side].some(site => site.borrowed) && muted('This lock had no sample: the stacks are from similar locks.'),
    root.weight ? flameGraph(root, wholeNs(lock, side), sought) : muted('No stacks were sampled.'));
  node.classList.add(side);
  return node;
}

function flamePanels(lock, sought) {
  const pair = h('div', {class: 'pair'});
  const draw = () => fill(pair, Object.keys(SIDES).map(side => flamePanel(lock, side, sought)));
  draw();
  return [pair, h('div', {class: 'bar'},
    muted('Width is waiting time. Click a frame or press Enter to zoom; arrows move; Escape resets.'),
    choice(['Call site on top', 'Thread entry on top'], callSiteFirst ? 0 : 1, i => {
      callSiteFirst = i === 0;
      draw();
    }))];
}

function watchedPanel(lock) {
  const stacks = new Map();
  for (const {stack, tid, hits} of lock.watched) {
    const entry = stacks.get(stack) ?? {stack, hits: 0, tids: new Set()};
    entry.hits += hits;
    entry.tids.add(tid);
    stacks.set(stack, entry);
  }
  const entries = [...stacks.values()].sort((a, b) => b.hits - a.hits);
  return panel(`Backtraces${report.watcher ? ` from ${report.watcher}` : ''}`,
    `${plural(sum(entries, entry => entry.hits), 'hit')} of a watchpoint on the lock`,
    lock.watch_note && muted(lock.watch_note),
    h('div', {}, entries.map((entry, i) => h('details', {open: i ? null : ''},
      h('summary', {}, h('b', {}, `${entry.hits}\u00d7 `), chain(entry.stack),
        muted(' \u00b7 ', entry.tids.size > 1 ? plural(entry.tids.size, 'thread') : threadLabel([...entry.tids][0]))),
      backtrace(entry.stack)))));
}

function lockDetail(lock, sought) {
  const pair = panels => panels.some(Boolean) && h('div', {class: 'pair'}, panels);
  return [
    h('h2', {}, `${lock.rank} `, lockTitle(lock)),
    lock.verdict && h('p', {}, lock.verdict),
    lockFacts(lock),
    !lock.idle && pair(blamePanels(lock)),
    lock.holders.length + lock.waiters.length > 0 && flamePanels(lock, sought),
    pair([
      lock.histogram.length > 0 &&
        panel('How long each wait was', 'number of waits', histogramChart(lock.histogram)),
      lock.timeline_ns.length > 0 && report.slot_ns > 0 && report.duration_ns > 0 &&
        panel('Waiting over time', 'threads waiting, estimated', overTimeChart(lock.timeline_ns)),
    ]),
    (lock.watched.length > 0 || lock.watch_note) && watchedPanel(lock),
  ];
}
