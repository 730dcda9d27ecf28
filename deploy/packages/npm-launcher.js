#!/usr/bin/env node
// Starts the binary for this system. The package holds all of them, so that a lock file is the same everywhere.
const { spawn } = require("node:child_process");
const { existsSync } = require("node:fs");
const { join } = require("node:path");

const windows = process.platform === "win32";
const target = `${windows ? "windows" : process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
const binary = join(__dirname, `tq-${target}${windows ? ".exe" : ""}`);
const args = process.argv.slice(2);
if (!existsSync(binary)) {
  console.error(`tq: this package has no binary for ${target}; build one with go install`);
  process.exit(2);
}
if (process.execve && !windows) process.execve(binary, [binary, ...args], process.env);

const child = spawn(binary, args, { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  // On Windows the console signals the child too, and kill would end it at once.
  process.on(signal, () => windows || child.kill(signal));
}
child.on("exit", (code, signal) => {
  if (!signal) process.exit(code);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
});
