'use strict';
// The data, figures, and the making of elements. Text only ever enters the page as text nodes and
// attribute values, never as markup.

const report = JSON.parse(document.getElementById('data').textContent);
const threadNames = new Map(report.threads.map(thread => [thread.tid, thread.name]));
const ABOUT = report.totals_estimated ? '~' : '';
const ABOUT_SHARE = report.shares_estimated ? '~' : '';

const byId = id => document.getElementById(id);
const sum = (items, weigh) => items.reduce((total, item) => total + weigh(item), 0);
const most = (items, weigh) => items.reduce((top, item) => Math.max(top, weigh(item)), 0);
const totalNs = report.other.wait_ns + sum(report.locks, lock => lock.wait_ns);

// Makes control characters and bidirectional overrides visible.
function safe(text) {
  return String(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, character => {
    const code = character.codePointAt(0);
    return (code < 128 ? '\\x' : '\\u') + code.toString(16).padStart(code < 128 ? 2 : 4, '0');
  });
}

// Children may be nodes, text or arrays of them; null and false are skipped.
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) {
      node.append(child instanceof Node ? child : safe(child));
    }
  }
  return node;
}

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(node.style, value);
    else if (name.startsWith('on')) node.addEventListener(name.slice(2), value);
    else if (value !== null) node.setAttribute(name, safe(value));
  }
  return fill(node, children);
}

const h = (tag, attributes = {}, ...children) =>
  furnish(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const muted = (...children) => h('span', {class: 'muted'}, children);

function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${value.toFixed(unit ? (value < 9.995) + (value < 99.95) : 0)} ${units[unit]}`;
}

const time = ns => ns === null ? '-' : ns ? scaled(ns, ['ns', '\u00b5s', 'ms', 's']) : '0';
const count = value => value === null ? '-' : value.toLocaleString('en-US');
const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
const clip = (text, length) => text.length > length ? `${text.slice(0, length - 1)}\u2026` : text;

function share(part, whole) {
  if (!(whole > 0)) return '-';
  const percent = 100 * part / whole;
  return percent > 0 && percent < 0.5 ? '<1%' : `${Math.round(percent)}%`;
}

function threadLabel(tid) {
  return threadNames.get(tid) ? `${tid} ${threadNames.get(tid)}` : String(tid ?? 'unknown');
}

// A function without its outer namespaces.
const brief = label => label.replace(/\b(?:\w+::)+(?=\w+::)/g, '');

const framesOf = index => index === null ? [] : report.stacks[index].frames.map(i => report.frames[i]);
const ownFramesOf = index => index === null ? [] : framesOf(index).slice(report.stacks[index].first);

function place(frame) {
  if (!frame.file) return '';
  return frame.file.split('/').pop() + (frame.line ? `:${frame.line}` : '');
}

// The application's frame and its next few callers that have names.
function chain(index, callers = 2) {
  const [own, ...outer] = ownFramesOf(index);
  if (!own) return muted('no stack');
  const named = outer.filter(frame => frame.function);
  let previous = -1;
  return h('code', {}, h('b', {}, own.label), own.file && muted(' ', place(own)),
    (named.length ? named : outer).slice(0, callers).map(frame => {
      const at = outer.indexOf(frame, previous + 1);
      const gap = at > previous + 1;
      previous = at;
      return [muted(gap ? ' < \u2026 < ' : ' < '), brief(frame.label)];
    }));
}

function backtrace(index) {
  if (index === null) return null;
  const {first, cut} = report.stacks[index];
  return h('ol', {class: 'frames code', start: 0},
    framesOf(index).map((frame, i) =>
      h('li', {class: i < first ? 'inner' : i === first ? 'own' : null, title: frame.module},
        h('span', {}, frame.label), frame.args && ` (${frame.args})`,
        muted(' ', place(frame), frame.inlined && ' inlined', frame.tail_call && ' tail call'),
        frame.source && h('div', {class: 'source'}, frame.source.trim().replaceAll('\t', ' ')))),
    cut && h('li', {class: 'inner'}, 'outer frames are missing'));
}

// Buttons of which one is pressed.
function choice(labels, chosen, choose) {
  const buttons = labels.map((label, i) => h('button', {
    type: 'button', 'aria-pressed': i === chosen,
    onclick: () => {
      buttons.forEach((button, j) => button.setAttribute('aria-pressed', i === j));
      choose(i);
    },
  }, label));
  return h('div', {}, buttons);
}

// Columns are {title, value, show?, number?, wide?, rising?}. Unknown values sort last.
function sortableTable(columns, rows, sorting, makeRow = (row, cells) => h('tr', {}, cells)) {
  const body = h('tbody');
  const classOf = column => column.number ? 'number' : column.wide ? 'wide' : null;
  const headings = columns.map((column, i) => h('th', {class: classOf(column), scope: 'col'},
    h('button', {
      type: 'button', title: column.help ?? null,
      onclick: () => {
        sorting.rising = sorting.column === i ? !sorting.rising : column.rising || !column.number;
        sorting.column = i;
        draw();
      },
    }, column.title)));

  function draw() {
    const {value} = columns[sorting.column];
    const sorted = [...rows].sort((left, right) => {
      const a = value(left), b = value(right);
      if (a === null || b === null) return (a === null) - (b === null);
      const order = typeof a === 'string' ? a.localeCompare(b, 'en', {numeric: true}) : a - b;
      return sorting.rising ? order : -order;
    });
    headings.forEach(heading => heading.removeAttribute('aria-sort'));
    headings[sorting.column].setAttribute('aria-sort', sorting.rising ? 'ascending' : 'descending');
    fill(body, sorted.map(row => makeRow(row, columns.map(column =>
      h('td', {class: classOf(column), title: column.wide ? column.value(row) : null},
        (column.show ?? column.value)(row))))));
  }
  draw();
  return h('table', {}, h('thead', {}, h('tr', {}, headings)), body);
}
