// A Mocha reporter that streams signed records. Mocha loads it before any test file, so it also selects the files.
const { resolve, sep } = require("path");
const { describe, identify, inRepository, open, root, send, textOf } = require("./node_channel.cjs");

const plan = open();
const main = Object.keys(require.cache).find((file) => file.endsWith(["", "lib", "mocha.js"].join(sep)));
const Mocha = main && require(main);

function failure(error) {
  const text = textOf(error);
  const differs = error && error.showDiff !== false && error.expected !== undefined && !/\n\+ actual/.test(text);
  const { stringify } = (Mocha && Mocha.utils) || JSON;
  const values = differs ? `\nexpected: ${stringify(error.expected)}\nactual: ${stringify(error.actual)}` : "";
  return describe(text + values, error && error.matcherResult && "AssertionError");
}

function selectAndWatch(load) {
  return function (...options) {
    if (plan.add) {
      const kept = this.files.map((file) => resolve(file)).filter((file) => !plan.omit.includes(inRepository(file)));
      this.files = [...new Set([...kept, ...plan.add.map((file) => resolve(root, file))])];
    }
    let loading = ".";
    this.suite.on("pre-require", (_, file) => send("start", { id: (loading = inRepository(file)) }));
    this.suite.on("post-require", (_, file) => {
      // An old Mocha does not note where a test comes from.
      for (const item of [...this.suite.suites, ...this.suite.tests]) item.file = item.file || file;
      send("idle");
    });
    const blame = (error) => {
      send("result", { id: loading, outcome: "error", ...failure(error) });
      send("idle");
      throw error;
    };
    try {
      const loaded = load.apply(this, options);
      return loaded && loaded.catch ? loaded.catch(blame) : loaded;
    } catch (error) {
      return blame(error);
    }
  };
}

for (const name of ["loadFiles", "loadFilesAsync"]) {
  if (Mocha && Mocha.prototype[name]) Mocha.prototype[name] = selectAndWatch(Mocha.prototype[name]);
}

module.exports = function (runner) {
  const names = new Map();
  const reported = new Set();
  const titlesOf = (item) => (item.root || !item.parent ? [] : [...titlesOf(item.parent), item.title]);
  const fileOf = (item) => item && (item.file || fileOf(item.parent));

  function nameOf(test) {
    // A retry is a copy of the test.
    const retried = test.currentRetry && test.currentRetry() > 0;
    const first = retried && [...names.keys()].find((old) => old.parent === test.parent && old.title === test.title && old.fn === test.fn);
    if (!first && !names.has(test)) names.set(test, identify(fileOf(test), titlesOf(test)));
    return names.get(first || test);
  }

  function report(test, outcome, fields) {
    reported.add(nameOf(test).id);
    send("result", { ...nameOf(test), outcome, seconds: (test.duration || 0) / 1000, ...fields });
  }

  // `test/mocha.opts` may ask to stop at the first failure.
  (function neverBail(suite) {
    suite.bail(false);
    suite.suites.forEach(neverBail);
  })(runner.suite);

  const brokenSuites = new Map();
  runner.on("test", (test) => send("start", { id: nameOf(test).id }));
  runner.on("test end", () => send("idle"));
  runner.on("pass", (test) => report(test, "passed"));
  runner.on("pending", (test) => report(test, "skipped"));
  runner.on("fail", (item, error) => {
    if (item.type === "test") {
      return report(item, /^Timeout of \d+ms exceeded/.test(error && error.message) ? "timed_out" : "failed", failure(error));
    }
    // A hook failed, or something was thrown outside every test.
    const owner = item.type === "hook" && !item.parent.root && fileOf(item);
    const id = owner ? [inRepository(owner), ...titlesOf(item.parent)].join("::") : ".";
    send("result", { id, outcome: "error", ...failure(error) });
    send("idle");
    if (item.type === "hook") brokenSuites.set(item.parent, failure(error));
  });
  runner.on("end", () => {
    for (const [suite, fields] of brokenSuites) {
      suite.eachTest((test) => reported.has(nameOf(test).id) || report(test, "error", fields));
    }
    send("end");
  });
};
