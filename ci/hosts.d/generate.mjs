// @ts-check
// Prints node-llama-cpp's system information, and its continuation of a prompt with the model given.
import { getLlama, LlamaCompletion } from "node-llama-cpp";

const llama = await getLlama({ gpu: false, build: "never", skipDownload: true });
console.log(llama.systemInfo);
const model = await llama.loadModel({ modelPath: process.argv[2] });
const context = await model.createContext({ contextSize: 256 });
const completion = new LlamaCompletion({ contextSequence: context.getSequence() });
console.log(await completion.generateCompletion("The capital of France is", { maxTokens: 8, temperature: 0 }));
await llama.dispose();
