// @ts-check
// node wine.mjs MODEL TURNS SEAT SEATS ROUNDS: one of several node-llama-cpp processes that take turns on two threads.
// Each adds a line to the file TURNS: its seat, its tier, and its tokens a second for a prompt and for generation.
import { appendFileSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { getLlama } from "node-llama-cpp";

const [modelPath, turns] = process.argv.slice(2);
const [seat, seats, rounds] = process.argv.slice(4).map(Number);
const [PROMPT, STEPS] = [128, 32];

const llama = await getLlama({ gpu: false, build: "never", skipDownload: true, maxThreads: 2 });
const model = await llama.loadModel({ modelPath });
const sequence = (await model.createContext({ contextSize: 512, threads: 2 })).getSequence();
const tokens = Array.from({ length: PROMPT }, (_, index) => 1000 + index);
const tier = llama.systemInfo.match(/GGML_FAT_TIER = (\w+)/)?.[1] ?? "upstream";

for (let round = 0; round < rounds; round++) {
    while (readFileSync(turns, "utf8").split("\n").length - 1 !== round * seats + seat) await setTimeout(100);
    await sequence.clearHistory();
    const started = performance.now();
    await sequence.evaluateWithoutGeneratingNewTokens(tokens);
    const read = performance.now();
    let steps = 0;
    for await (const _ of sequence.evaluate([tokens[0]], { temperature: 0, yieldEogToken: true })) {
        if (++steps === STEPS) break;
    }
    const [prompt, generation] = [PROMPT / (read - started), steps / (performance.now() - read)];
    appendFileSync(turns, `${seat} ${tier} ${1000 * prompt} ${1000 * generation}\n`);
}
await llama.dispose();
