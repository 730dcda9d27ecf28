// Every Node process of a step loads this first. In a test runner it leaves out the files that tq
// names, and in a test file's process it notes which functions ran. The package "hook" describes the
// settings and the log.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { fileURLToPath } = require("node:url");

const { existsSync, readFileSync, realpathSync, writeFileSync } = fs;
const settings = JSON.parse(readFileSync(path.join(__dirname, "settings.json"), "utf8"));
const id = `${process.pid}-${Math.random().toString(36).slice(2)}`;
const log = { parts: [] };

const nameOf = (file) => path.relative(settings.root, path.resolve(file));
const pathOf = (name) => path.join(settings.root, name);
const isSource = (file) => file.startsWith(settings.root + "/") && /\.[cm]?js$/.test(file) && !file.includes("/node_modules/");

/** Tells the observer that a part begins. */
function begin(facts) {
  const part = { label: `${id}.${log.parts.length}`, ...facts };
  log.parts.push(part);
  existsSync("/proc/tq-label/" + part.label);
  return part;
}

/** Writes the log after all the process's own listeners for its exit. */
function atExit(finish = () => {}) {
  const emit = process.emit;
  process.emit = function (event, ...rest) {
    try {
      return emit.call(this, event, ...rest);
    } finally {
      if (event === "exit") {
        finish();
        writeFileSync(path.join(__dirname, id + ".log"), JSON.stringify(log));
      }
    }
  };
}

function becomeRunner(name, finish) {
  log.runner = process.env.TQ_TRACE_RUNNER = name;
  atExit(finish);
}

function builtInRunner() {
  becomeRunner("node");
  begin({ search: true });
  if (settings.run) {
    process.argv.splice(1, Infinity, ...settings.run.map((name) => path.relative(".", pathOf(name))));
  }
  require("node:diagnostics_channel").subscribe("child_process", ({ process: child }) => {
    child.once("spawn", () => {
      const part = { test: nameOf(child.spawnargs.at(-1)) };
      log.parts.push(part);
      child.once("exit", (code) => (part.outcome = code === 0 ? "passed" : "failed"));
    });
  });
}

function vitestRunner() {
  const list = path.join(__dirname, id + ".json");
  becomeRunner("vitest", () => {
    if (existsSync(list)) {
      log.parts = JSON.parse(readFileSync(list, "utf8")).map(({ file }) => ({ test: nameOf(file) }));
    }
  });
  if (settings.list) {
    // Older ones ignore an absolute path in --exclude.
    const manifest = path.join(path.dirname(realpathSync(process.argv[1])), "package.json");
    if (existsSync(manifest) && parseInt(JSON.parse(readFileSync(manifest, "utf8")).version) < 3) {
      console.error("this Vitest is older than 3");
      process.exit(1);
    }
    const words = process.argv.splice(2).filter((word) => word !== "run" && word !== "--run");
    process.argv.push("list", ...words, "--filesOnly", "--json=" + list);
  }
  for (const name of settings.leave ?? []) {
    process.argv.push("--exclude=" + pathOf(name).replace(/[*?[\]{}()!+@|\\]/g, "\\$&"));
  }
}

/** Jest has many ways to start, and all load these two modules. */
function awaitJest() {
  const load = Module._load;
  const patched = new Set();
  const around = (type, method, wrapper) => {
    const original = type?.prototype?.[method];
    if (original && !patched.has(type)) {
      patched.add(type);
      type.prototype[method] = function (...args) {
        return wrapper(() => original.apply(this, args));
      };
    }
  };
  Module._load = function (request, ...rest) {
    const exported = load.call(this, request, ...rest);
    if (request === "jest-haste-map") {
      around(exported.default, "build", (build) => {
        begin({ index: true });
        return build().finally(() => begin({ shared: true }));
      });
    } else if (request === "@jest/core") {
      around(exported.SearchSource, "getTestPaths", async (search) => {
        if (!log.runner) becomeRunner("jest");
        const found = await search();
        const leave = new Set(settings.leave);
        log.parts.push(...found.tests.map((test) => ({ test: nameOf(test.path) })));
        return { ...found, tests: found.tests.filter((test) => !leave.has(nameOf(test.path))) };
      });
    }
    return exported;
  };
}

/** Returns the sources that the process reads as data, as it goes. */
function watchDataReads() {
  const data = new Set();
  for (const api of [fs, fs.promises]) {
    for (const name of ["readFile", "open", "copyFile", "cp", "stat", "lstat"].flatMap((name) => [name, name + "Sync"])) {
      if (!api[name]) continue;
      api[name] = new Proxy(api[name], {
        apply(original, self, args) {
          const given = args[0] instanceof URL && args[0].protocol === "file:" ? fileURLToPath(args[0]) : args[0];
          const file = typeof given === "string" && path.resolve(given);
          if (file && isSource(file)) {
            const callers = String(new Error().stack).split("\n").slice(2);
            if (!callers.find((line) => !line.includes("node:fs") && !line.includes(__filename))?.includes("node:internal/modules")) data.add(file);
          }
          return Reflect.apply(original, self, args);
        },
      });
    }
  }
  Module.syncBuiltinESMExports();
  return data;
}

/** Returns the first and last lines of the functions that never ran, or nothing if the engine ran other text. */
function idleLines(file, scripts, printed) {
  const text = readFileSync(file, "utf8");
  if (scripts.some((script) => script.functions[0]?.ranges[0].endOffset !== text.length)) return undefined;
  const functions = scripts.flatMap((script) => script.functions.map(({ functionName, ranges }) => ({ functionName, ...ranges[0] })));
  const textOf = (f) => text.slice(f.startOffset, f.endOffset);
  const ran = functions.filter((f) => f.count > 0 || printed.has(textOf(f)));
  const idle = functions
    // The engine's own functions for a class span its members.
    .filter((f) => !f.functionName.startsWith("<") && !textOf(f).startsWith("class"))
    .filter((f) => !ran.some((other) => f.startOffset <= other.startOffset && other.endOffset <= f.endOffset))
    .filter((f) => ![...printed].some((outer) => outer.includes(textOf(f))));
  const lineAt = new Uint32Array(text.length + 1).fill(1);
  for (let i = 0; i < text.length; i++) lineAt[i + 1] = lineAt[i] + (text[i] === "\n");
  return idle.map((f) => [lineAt[f.startOffset], lineAt[f.endOffset - 1]]);
}

function followTest() {
  const part = begin({ test: (process.env.TQ_TRACE_TEST ??= nameOf(process.argv[1])), loads: [], idle: {} });
  // Taking the counters would reset those of the project's own coverage.
  if (process.env.NODE_V8_COVERAGE || !process.features.inspector) return atExit();
  const session = new (require("node:inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  const data = watchDataReads();
  // A function's text may be sent elsewhere to run.
  const printed = new Set();
  Function.prototype.toString = new Proxy(Function.prototype.toString, {
    apply(original, self) {
      const text = Reflect.apply(original, self, []);
      printed.add(text);
      return text;
    },
  });
  let threads = false;
  process.on("worker", () => (threads = true));
  atExit(() =>
    session.post("Profiler.takePreciseCoverage", (error, coverage) => {
      const scripts = new Map();
      for (const script of error || threads ? [] : coverage.result) {
        const file = script.url.startsWith("file:") ? fileURLToPath(script.url) : script.url;
        if (isSource(file) && !data.has(file) && existsSync(file)) scripts.set(file, [...(scripts.get(file) ?? []), script]);
      }
      for (const [file, copies] of scripts) {
        const idle = idleLines(file, copies, printed);
        if (idle) {
          part.loads.push(file);
          part.idle[file] = idle;
        }
      }
    }),
  );
}

const runner = process.env.TQ_TRACE_RUNNER;
if (!require("node:worker_threads").isMainThread) {
  // Its process has been dealt with.
} else if (runner) {
  if (runner === "node" && settings.trace) followTest();
} else if (process.execArgv.includes("--test")) {
  builtInRunner();
} else if (/^vitest(\.mjs)?$/.test(path.basename(process.argv[1] ?? ""))) {
  vitestRunner();
} else {
  awaitJest();
}
