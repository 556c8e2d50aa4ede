// Sets two globals that PDF.js looks for as it loads. `pdfjsWorker` makes it parse on the current thread. `DOMMatrix`
// is a stub, since it is used only for rendering.
// @ts-expect-error It comes without types.
import * as pdfjsWorker from "pdfjs-dist/legacy/build/pdf.worker.mjs";

Object.assign(globalThis, { pdfjsWorker, DOMMatrix: class {} });
