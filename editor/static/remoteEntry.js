// A prebuilt extension for JupyterLab 4 and Notebook 7, with no build step. They ask only for a module-federation
// container: `init` is handed the application's own packages, and `get` gives the plugins.
(() => {
  let shared;
  // Jupyter tells browsers to keep these files for a year. So package.json adds a hash of them all to this script's URL,
  // and each import passes it on.
  const version = new URL(document.currentScript.src).search;

  // The application shares one copy of each of these, and CodeMirror works only with that copy.
  async function borrow(name) {
    const [copy] = Object.values(shared[name]);
    return (await copy.get())();
  }

  async function plugins() {
    const [state, view, language, codemirror, notebook, cells, syntax, outputs, hints] = await Promise.all([
      borrow("@codemirror/state"),
      borrow("@codemirror/view"),
      borrow("@codemirror/language"),
      borrow("@jupyterlab/codemirror"),
      borrow("@jupyterlab/notebook"),
      import(`./cells.js${version}`),
      import(`./cuda.js${version}`),
      import(`./outputs.js${version}`),
      import(`./hints.js${version}`),
    ]);
    return [
      {
        id: "bytes-in-flight:cuda-cells",
        description: "Edits %%cuda cells as CUDA C++, with line numbers.",
        autoStart: true,
        requires: [codemirror.IEditorExtensionRegistry],
        activate: (_app, registry) =>
          cells.editAsCuda(registry, syntax.cuda, { ...state, ...view, ...language, ...codemirror }),
      },
      {
        id: "bytes-in-flight:outputs",
        description: "Gives figures alt text, and says what to run after a restart.",
        autoStart: true,
        requires: [notebook.INotebookTracker],
        activate: (_app, notebooks) => outputs.addToOutputs(notebooks),
      },
      {
        id: "bytes-in-flight:hints",
        description: "Keeps a solution hidden while its hint is opened.",
        autoStart: true,
        requires: [notebook.INotebookTracker],
        activate: (_app, notebooks) => hints.guardSolutions(notebooks),
      },
    ];
  }

  (window._JUPYTERLAB ??= {})["bytes-in-flight"] = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const extension = { __esModule: true, default: await plugins() };
      return () => extension;
    },
  };
})();
