// llama.cpp generating, through its Node binding. usage: node llama.mjs MODULES MODEL [TOKENS]
// With TOKENS it prints a hash of each one's probabilities. Without, it is a task of real_programs.py,
// and answers the line "next" with the next token's hash.
import { createHash } from "node:crypto";
import { createInterface } from "node:readline";

const [modules, modelPath, count] = process.argv.slice(2);
const { getLlama } = await import(`${modules}/node-llama-cpp/dist/index.js`);
const llama = await getLlama({ gpu: "vulkan", build: "never", logLevel: "error" });
const model = await llama.loadModel({ modelPath, gpuLayers: "max" });
const context = await model.createContext({ contextSize: 256, threads: 1, flashAttention: false });
const sequence = context.getSequence();
let token = 1;

async function generate() {
  if (sequence.nextTokenIndex === 32) await sequence.clearHistory();
  const generateNext = { token: true, probabilities: true, options: { temperature: 1, seed: 1 } };
  const [{ next }] = await sequence.controlledEvaluate([[token, { generateNext }]]);
  token = next.token;
  return createHash("sha256").update(JSON.stringify([...next.probabilities])).digest("hex");
}

for (let left = Number(count ?? 0); left--; ) console.log(await generate());
for await (const line of count ? [] : createInterface({ input: process.stdin })) {
  if (line === "next") {
    console.log(await generate());
    continue;
  }
  const end = performance.now() + 1000 * Number(line);
  const durations = [];
  while (durations.length < 3 || performance.now() < end) {
    const began = performance.now();
    await generate();
    durations.push((performance.now() - began) / 1000);
  }
  console.log(JSON.stringify(durations));
}
await llama.dispose();
