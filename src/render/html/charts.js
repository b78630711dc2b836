// Bar charts, and bars that split a whole into parts.

const CHART = {width: 620, height: 140, left: 48, right: 24, top: 8, bottom: 20};

// Multiples of 1, 2 or 5 from 0 up to `top`, about `wanted` of them.
function roundTicks(top, wanted) {
  if (!(top > 0)) return [0];
  const power = 10 ** Math.floor(Math.log10(top / wanted));
  const step = power * [1, 2, 5, 10].find(factor => top / (power * factor) <= wanted);
  return Array.from({length: Math.floor(top / step + 1e-9) + 1}, (_, i) => i * step);
}

const tickTime = ns => time(ns).replace(/\.0+ |(\.\d)0 /, '$1 ');

// Bars are {from, to, value, title}; they and the ticks {at, label} lie between 0 and 1.
function barChart(name, bars, ticks, whole) {
  const {width, height, left, right, top, bottom} = CHART;
  const highest = most(bars, bar => bar.value) || 1;
  const x = at => left + at * (width - left - right);
  const y = value => height - bottom - value / highest * (height - top - bottom);
  const levels = roundTicks(highest, 4).filter(level => !whole || Number.isInteger(level));
  return svg('svg', {viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': name},
    levels.map(level => [
      svg('line', {class: 'grid', x1: left, x2: width - right, y1: y(level), y2: y(level)}),
      svg('text', {x: left - 6, y: y(level) + 4, 'text-anchor': 'end'},
        level.toLocaleString('en-US', {notation: 'compact', maximumSignificantDigits: 3})),
    ]),
    ticks.map(tick => svg('text', {x: x(tick.at), y: height - 4, 'text-anchor': 'middle'}, tick.label)),
    bars.filter(bar => bar.value > 0).map(bar => {
      const tall = Math.max(1.5, y(0) - y(bar.value));
      return svg('rect', {
        class: 'wait', x: x(bar.from), width: Math.max(1, x(bar.to) - x(bar.from) - 1),
        y: y(0) - tall, height: tall,
      }, svg('title', {}, bar.title));
    }));
}

function histogramChart(buckets) {
  const log = ns => Math.log10(Math.max(ns, 100));
  const low = Math.floor(log(buckets[0].from_ns));
  const decades = Math.ceil(log(buckets[buckets.length - 1].to_ns)) - low;
  const at = ns => (log(ns) - low) / decades;
  return barChart('Histogram of waits',
    buckets.map(bucket => ({
      from: at(bucket.from_ns), to: at(bucket.to_ns), value: bucket.count,
      title: `${time(bucket.from_ns)} to ${time(bucket.to_ns)}: ${plural(bucket.count, 'wait')}`,
    })),
    Array.from({length: decades + 1}, (_, i) => ({at: i / decades, label: tickTime(10 ** (low + i))})),
    true);
}

function overTimeChart(slots) {
  const {slot_ns: slotNs, duration_ns: durationNs} = report;
  return barChart('Waiting over time',
    slots.slice(0, Math.ceil(durationNs / slotNs)).map((waitNs, i) => {
      const fromNs = i * slotNs, toNs = Math.min(fromNs + slotNs, durationNs);
      const value = waitNs / (toNs - fromNs);
      return {
        from: fromNs / durationNs, to: toNs / durationNs, value,
        title: `At ${time(fromNs)}: about ${value.toPrecision(2)} threads waiting`,
      };
    }),
    roundTicks(durationNs, 7).map(ns => ({at: ns / durationNs, label: tickTime(ns)})));
}

// Parts are {label, weight, tone}.
function splitBar(parts, whole, about) {
  const shown = parts.filter(part => part.weight >= 0.005 * whole && part.weight > 0);
  return [
    h('div', {class: 'split'}, shown.map(part =>
      h('span', {class: `tone-${part.tone}`, style: {width: `${100 * part.weight / whole}%`}}))),
    h('p', {class: 'key'}, shown.map(part =>
      h('span', {}, h('i', {class: `tone-${part.tone}`}),
        h('b', {}, about, share(part.weight, whole)), ' ', part.label))),
  ];
}
