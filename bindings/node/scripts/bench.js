// Times the package beside `rate-limiter-flexible`, prints the table of docs/reference/performance.md, and fails if a row misses
// its target. An argument names the folder of an installed package to time in place of this one.

const { resolve } = require("node:path");

const { Redis } = require("ioredis");
const { RateLimiterMemory, RateLimiterRedis } = require("rate-limiter-flexible");
const { startRedis } = require("./redis");

/** @type {typeof import("../lib")} */
const { Limiter, setLogger } = require(resolve(process.argv[2] ?? resolve(__dirname, "..")));

const ROUNDS = 15;
const CALLERS = 64;
// Both sides admit every request, and the period is so long that both keep every key for the whole run.
const [LIMIT, PEER_LIMIT] = ["4000000/20d", { points: 4_000_000, duration: 20 * 86_400 }];

/** @typedef {(keys: string[]) => Promise<unknown>} Work Checks each key in turn, and awaits each check. */
/** @typedef {() => Promise<number>} Meter Reads a time in nanoseconds. */

/** @type {Meter} */
const wallTime = async () => Number(process.hrtime.bigint());

/** @type {Meter} All threads count, so the store's own does too. */
async function cpuTime() {
  const { user, system } = process.cpuUsage();
  return (user + system) * 1000;
}

/** @type {(count: number, distinct: number) => string[]} */
function randomKeys(count, distinct) {
  const keys = Array.from({ length: distinct }, (_, number) => `user-${number}`);
  return Array.from({ length: count }, () => keys[Math.floor(Math.random() * distinct)]);
}

/** @type {(limiter: import("../lib").Limiter) => Work} */
const ours = (limiter) => async (keys) => {
  for (const key of keys) {
    const { allowed, degraded } = await limiter.check(key);
    if (!allowed || degraded) throw new Error("A check was refused or degraded, so the timing is of something else.");
  }
};

/** @type {(limiter: RateLimiterMemory | RateLimiterRedis) => Work} It rejects if a key is refused. */
const theirs = (limiter) => async (keys) => {
  for (const key of keys) await limiter.consume(key);
};

/** @type {(work: Work) => Work} */
const concurrently = (work) => (keys) => {
  const share = keys.length / CALLERS;
  return Promise.all(
    Array.from({ length: CALLERS }, (_, caller) => work(keys.slice(caller * share, (caller + 1) * share))),
  );
};

/** @type {(figures: number[]) => number} */
const median = (figures) => [...figures].sort((one, other) => one - other)[figures.length >> 1];

/** @type {(name: string, sides: [Work, Work], keys: string[], meter: Meter, target?: number) => Promise<void>} */
async function compare(name, sides, keys, meter, target) {
  /** @type {[number[], number[]]} */
  const times = [[], []];
  for (const work of sides) await work(keys);
  for (let round = 0; round < ROUNDS; round++) {
    // The sides take turns to go first, so that neither always pays for the other's garbage.
    for (const side of round % 2 ? [0, 1] : [1, 0]) {
      const start = await meter();
      await sides[side](keys);
      times[side].push(((await meter()) - start) / keys.length / 1000);
    }
  }
  const ratios = times[1].map((time, round) => time / times[0][round]);
  const [ratio, least, most] = [median(ratios), Math.min(...ratios), Math.max(...ratios)].map((x) => x.toFixed(2));
  const [own, peer] = times.map((side) => median(side).toPrecision(3));
  const isMissed = median(ratios) < (target ?? 0);
  if (isMissed) process.exitCode = 1;
  const verdict = target ? `${target}×${isMissed ? ", **missed**" : ""}` : "";
  console.log(`| ${name} | ${own} µs | ${peer} | ${ratio}× as fast (${least}–${most}) | ${verdict} |`);
}

/** @returns {Promise<void>} */
async function inMemory() {
  for (const distinct of [1, 10_000]) {
    const name = `in memory, ${distinct === 1 ? "1 key" : "10,000 keys"}, CPU time`;
    const [own, peer] = [ours(new Limiter(LIMIT)), theirs(new RateLimiterMemory(PEER_LIMIT))];
    await compare(name, [own, peer], randomKeys(200_000, distinct), cpuTime, 1);
  }
}

/** @returns {Promise<void>} */
async function onRedis() {
  const { options, stop } = await startRedis();
  const [plain, pipelined] = [new Redis(options.store), new Redis(options.store, { enableAutoPipelining: true })];
  /** @type {Meter} */
  const bothCpuTimes = async () => {
    const times = [...(await plain.info("cpu")).matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)];
    return times.reduce((sum, [, seconds]) => sum + Number(seconds) * 1e9, await cpuTime());
  };
  try {
    const [own, keys] = [concurrently(ours(new Limiter(LIMIT, options))), randomKeys(CALLERS * 200, 10_000)];
    /** @type {(storeClient: Redis) => [Work, Work]} */
    const sides = (storeClient) => [own, concurrently(theirs(new RateLimiterRedis({ ...PEER_LIMIT, storeClient })))];
    const name = `on Redis, ${CALLERS} callers`;
    await compare(`${name}, elapsed time`, sides(plain), keys, wallTime, 1.5);
    await compare(`${name}, CPU time of Node and Redis`, sides(plain), keys, bothCpuTimes, 1.5);
    await compare("the same, with `enableAutoPipelining` for the peer", sides(pipelined), keys, bothCpuTimes);
  } finally {
    [plain, pipelined].forEach((client) => client.disconnect());
    stop();
  }
}

// A failing store stops the run through `degraded`, and the end of Redis is no news.
setLogger({ error: console.error, warn() {}, info() {} });
console.log(
  "| one awaited check | Ropeline | `rate-limiter-flexible` | ratio (range) | must reach |\n|---|---|---|---|---|",
);
inMemory().then(onRedis);
