// Reads a JSON array of shaders from standard input, and writes a JSON array of
// Dawn's complaints about each: "" for a shader that it accepts. The working
// directory holds the node_modules with package webgpu.
"use strict";

/** @typedef {{Entry: string, Text: string}} Source */

/**
 * @param {GPUDevice} device
 * @param {Source} source
 * @returns {Promise<string>}
 */
async function complaints(device, source) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code: source.Text });
  if (source.Entry) device.createComputePipeline({ layout: "auto", compute: { module, entryPoint: source.Entry } });
  const error = await device.popErrorScope();
  if (error) return error.message;
  const { messages } = await module.getCompilationInfo();
  return messages.map((m) => `line ${m.lineNum}: ${m.message}`).join("\n");
}

/** @returns {Promise<void>} */
async function main() {
  /** @type {Source[]} */
  const sources = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
  const { create } = await import("webgpu");
  // The null back end validates fully, at WebGPU's default limits, with no driver.
  // Dawn shuts down when this object is collected, so it must stay reachable.
  const gpu = create(["backend=null"]);
  Object.assign(globalThis, { gpu });
  const adapter = await gpu.requestAdapter();
  if (!adapter) throw new Error("Dawn has no adapter");
  const device = await adapter.requestDevice();
  const results = [];
  for (const source of sources) results.push(await complaints(device, source));
  process.stdout.write(JSON.stringify(results), () => process.exit(0));
}

main().catch((/** @type {unknown} */ error) => {
  console.error(error);
  process.exit(1);
});
