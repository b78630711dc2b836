// The page from top to bottom, and which lock is chosen.

const LISTS = [
  {title: 'Locks', prefix: '#', locks: report.locks, totalNs},
  {
    title: 'Groups', prefix: 'G', locks: report.groups, totalNs,
    legend: 'A group sums the locks that are taken at one call site. They are counted under Locks too.',
  },
  {
    title: 'Idle waits', prefix: 'I', locks: report.idle, idle: true,
    totalNs: sum(report.idle, lock => lock.wait_ns),
    legend: 'Threads that slept until there was work, as on a condition variable. This is rarely contention.',
  },
].filter(list => list.locks.length);

for (const list of LISTS) {
  list.locks.forEach((lock, i) =>
    Object.assign(lock, {index: i + 1, rank: list.prefix + (i + 1), idle: list.idle, list}));
}

// A group is the answer when it outweighs every single lock.
const topGroup = report.groups.find(group => group.matters);
const culprit = topGroup?.wait_ns > (report.locks[0]?.wait_ns ?? 0) ? topGroup : report.locks[0];

const state = {
  list: culprit?.list ?? LISTS[0], lock: culprit ?? LISTS[0]?.locks[0],
  sought: '', sorting: {column: 4, rising: false}, allLocks: true,
};

function showHeader() {
  const title = `Lock contention in ${report.target.command ?? 'a program'}`;
  const started = report.started_unix_ns && new Date(report.started_unix_ns / 1e6).toISOString();
  document.title = safe(`${title} - whylock`);
  fill(byId('title'), title);
  fill(byId('heading'), report.heading, started && `, ${started.slice(0, 16).replace('T', ' ')} UTC`);
  const {classList} = document.documentElement;
  const dark = matchMedia('(prefers-color-scheme: dark)');
  classList.toggle('dark', dark.matches);
  dark.addEventListener('change', () => classList.toggle('dark', dark.matches));
  byId('theme').addEventListener('click', () => classList.toggle('dark'));
}

function hangCard(hang) {
  const circular = (hang.kind === 'cycle' || hang.kind === 'self') && hang.threads.length > 0;
  const threads = h('div', {}, hang.threads.map(thread => h('details', {},
    h('summary', {}, h('b', {}, threadLabel(thread.tid)),
      thread.holds && [' holds ', h('code', {}, thread.holds)],
      thread.waits_for && [thread.holds ? ' and waits for ' : ' waits for ', h('code', {}, thread.waits_for)],
      framesOf(thread.stack).length > 0 && [' in ', chain(thread.stack, 1)]),
    backtrace(thread.stack))));
  return h('section', {class: 'card hang'},
    h('h2', {}, hang.kind === 'long_hold' ? 'A lock was held throughout' : 'Deadlock'),
    h('p', {class: 'advice'}, hang.summary),
    circular ? h('div', {class: 'pair'}, cycleDrawing(hang.threads), threads) : threads);
}

// The heaviest on a side, taking stacks that begin alike as one.
function topSite(lock, side) {
  const sites = new Map();
  for (const site of lock[side]) {
    if (!framesOf(site.stack).length) continue;
    const key = chain(site.stack).textContent;
    const entry = sites.get(key) ?? {stack: site.stack, borrowed: site.borrowed, weight: 0};
    entry.weight += SIDES[side].weigh(site);
    sites.set(key, entry);
  }
  return [...sites.values()].sort((a, b) => b.weight - a.weight)[0];
}

function culpritSummary(lock) {
  const line = (title, side) => {
    const site = topSite(lock, side);
    return site && [h('dt', {}, title), h('dd', {}, chain(site.stack),
      muted(` \u00b7 ${ABOUT_SHARE}${share(site.weight, wholeNs(lock, side))} of its waiting`,
        site.borrowed && ', by similar locks'))];
  };
  return [
    h('h2', {}, `${ABOUT}${share(lock.wait_ns, totalNs)} of the waiting is for `, lockTitle(lock)),
    lock.verdict && h('p', {class: 'advice'}, lock.verdict),
    h('dl', {class: 'sites'}, line('Held by', 'holders'), line('Waited in', 'waiters')),
    h('p', {class: 'muted'}, report.total),
  ];
}

function showVerdict() {
  const hint = (title, text) => h('p', {class: 'hint'}, h('b', {}, title), text);
  byId('verdict').classList.toggle('quiet', report.quiet);
  fill(byId('verdict'),
    culprit && !report.quiet ? culpritSummary(culprit) : h('h2', {}, report.total),
    report.warnings.split('\n').filter(Boolean).map(text => hint('Warning: ', text)),
    report.hints.map(text => hint('Hint: ', text)));
}

function matches(lock) {
  lock.words ??= [lock.label, lock.address, lock.kind,
    ...new Set([...lock.waiters, ...lock.holders].flatMap(site => ownFramesOf(site.stack)).map(frame => frame.label)),
  ].join('\n').toLowerCase();
  return lock.words.includes(state.sought);
}

// Where a lock is waited for, in a function that has a name if there is one.
function waitedIn(lock) {
  const frames = ownFramesOf(lock.waiters[0]?.stack ?? null);
  const named = frames.find(frame => frame.function) ?? frames[0];
  return named ? (named === frames[0] ? '' : '\u2026 < ') + brief(named.label) : '';
}

function rankingColumns({totalNs: wholeNs}) {
  const figure = (title, key, show, help) =>
    ({title, help, number: true, value: lock => lock[key], show: lock => show(lock[key])});
  const meter = lock => h('span', {class: 'meter'},
    h('span', {style: {width: `${100 * lock.wait_ns / wholeNs}%`}}));
  return [
    {title: '#', number: true, rising: true, value: lock => lock.index},
    {
      title: 'Name', wide: true, value: lock => lock.label,
      show: lock => [h('code', {}, brief(lock.label)), lock.name_guessed && muted(' ?'),
        lock.members > 1 && muted(` \u00d7${count(lock.members)}`)],
    },
    {title: 'Waited in', wide: true, value: waitedIn, show: lock => h('code', {}, waitedIn(lock))},
    {title: 'Kind', value: lock => lock.kind},
    figure('Waited', 'wait_ns', ns => ABOUT + time(ns), 'The time that all threads slept on it, summed'),
    {
      title: 'Share', number: true, value: lock => lock.wait_ns,
      show: lock => [share(lock.wait_ns, wholeNs), meter(lock)],
    },
    figure('Waits', 'waits', count),
    figure('Median', 'p50_ns', time),
    figure('P99', 'p99_ns', time, '99 waits in 100 were shorter than this'),
    figure('Longest', 'max_wait_ns', time),
  ];
}

function rankingRow(lock, cells) {
  const choose = () => {
    const rows = row.parentElement.children;
    for (const other of rows) {
      other.removeAttribute('aria-current');
      other.tabIndex = -1;
    }
    row.setAttribute('aria-current', true);
    row.tabIndex = 0;
    state.lock = lock;
    showLock();
  };
  const row = h('tr', {
    tabindex: lock === state.lock ? 0 : -1, 'aria-current': lock === state.lock || null,
    onclick: choose,
    onkeydown: event => {
      const next = {ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling}[event.key];
      if (!next) return;
      event.preventDefault();
      next.focus();
      next.click();
    },
  }, cells);
  return row;
}

function showRanking() {
  const {list} = state;
  const locks = state.sought ? list.locks.filter(matches) : list.locks;
  if (!locks.includes(state.lock)) state.lock = locks[0];
  fill(byId('table'), locks.length
    ? sortableTable(rankingColumns(list), locks, state.sorting, rankingRow)
    : h('p', {}, 'Nothing matches.'));
  const {other} = report;
  fill(byId('legend'), [
    list.legend ?? 'Choose a row to see its holders and waiters below.',
    list.prefix === '#' && other.wait_ns > 0 &&
      `Not listed: ${plural(other.locks, 'lock')} with ${time(other.wait_ns)}, ${share(other.wait_ns, totalNs)}.`,
    locks.some(lock => lock.name_guessed) && '? marks a name guessed from where the lock is taken.',
    (ABOUT || ABOUT_SHARE) && '~ marks an estimate.',
  ].filter(Boolean).join(' '));
  showLock();
}

function showLock() {
  fill(byId('detail'), state.lock && lockDetail(state.lock, state.sought));
  if (!state.allLocks) showLanes();
}

function showLanes() {
  fill(byId('lanes'), threadLanes(longestWaits(state.allLocks ? report.locks : state.lock ? [state.lock] : [])));
}

function showThreads() {
  if (!longestWaits(report.locks).length) return;
  fill(byId('threads'),
    h('div', {class: 'bar'}, h('h2', {}, 'Who blocked whom'),
      choice(['All locks', 'The chosen lock'], 0, i => {
        state.allLocks = i === 0;
        showLanes();
      })),
    h('p', {class: 'key muted'},
      h('span', {}, h('i', {class: 'tone-wait'}), 'waiting'),
      h('span', {}, h('i', {class: 'tone-hold'}), 'holding while others waited'),
      'Only each lock\'s longest waits are drawn. Point at one or use the arrow keys; click or Enter zooms.'),
    h('div', {id: 'lanes', class: 'panel'}));
  showLanes();
}

function showSamples() {
  if (!report.samples.length) return;
  const code = (title, key) =>
    ({title, wide: true, value: row => row[key], show: row => h('code', {}, row[key] ?? '?')});
  fill(byId('samples'),
    h('h2', {}, 'By thread and function',
      muted(` samples are ${report.samples_are_hits ? 'watchpoint hits' : 'the tracer\'s stack samples'}`)),
    h('div', {class: 'scroll'}, sortableTable([
      code('Entry function', 'entry'),
      {title: 'Thread', value: row => `${row.tid} ${row.thread ?? ''}`},
      code('Function', 'function'),
      {title: 'Samples', number: true, value: row => row.count},
      {title: 'Waited', number: true, value: row => row.wait_ns, show: row => (row.wait_ns ? ABOUT : '') + time(row.wait_ns)},
    ], report.samples, {column: 3, rising: false})));
}

function setUpRanking() {
  byId('ranking').hidden = !LISTS.length;
  if (!LISTS.length) return;
  fill(byId('lists'), choice(LISTS.map(list => `${list.title} (${count(list.locks.length)})`),
    LISTS.indexOf(state.list), i => {
      state.list = LISTS[i];
      showRanking();
    }));
  const search = byId('search');
  search.addEventListener('input', () => {
    state.sought = search.value.trim().toLowerCase();
    showRanking();
  });
  document.addEventListener('keydown', event => {
    if (event.key !== '/' || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  showRanking();
}

showHeader();
fill(byId('hangs'), [...report.deadlocks, ...report.long_holds].map(hangCard));
showVerdict();
setUpRanking();
showThreads();
showSamples();
fill(byId('notes'), report.notes.length > 0 && [h('h2', {}, 'Notes'), report.notes.map(note => h('p', {}, note))]);
