// @ts-check
// Prints node-llama-cpp's system information, and its continuation of a prompt with the model given, and as many tokens.
import { getLlama, LlamaCompletion } from "node-llama-cpp";

const maxTokens = Number(process.argv[3] ?? 8);
const llama = await getLlama({ gpu: false, build: "never", skipDownload: true });
console.log(llama.systemInfo);
const model = await llama.loadModel({ modelPath: process.argv[2] });
const context = await model.createContext({ contextSize: 256 });
const completion = new LlamaCompletion({ contextSequence: context.getSequence() });
console.log(await completion.generateCompletion("The capital of France is", { maxTokens, temperature: 0 }));
await llama.dispose();
