// Sets the globals that PDF.js looks for as it loads: its parser, which then needs no thread of its own, and a class
// that it uses only to draw.
// @ts-expect-error It comes without types.
import * as pdfjsWorker from "pdfjs-dist/legacy/build/pdf.worker.mjs";

Object.assign(globalThis, { pdfjsWorker, DOMMatrix: class {} });
