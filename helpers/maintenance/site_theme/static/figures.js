// A tap on a figure shows it large enough to read, and a drag moves it. Another tap, or Escape, closes it.
addEventListener("DOMContentLoaded", () => {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const dialog = document.body.appendChild(make("dialog", { className: "figure", onclick: () => dialog.close() }));
  const ariaLabel = document.documentElement.lang.startsWith("zh") ? "关闭" : "Close";

  for (const picture of document.querySelectorAll("article img")) {
    const button = make("button", { className: "figure" });
    picture.replaceWith(button);
    button.append(picture);
    button.onclick = () => {
      const large = make("img", { src: picture.src, alt: picture.alt });
      dialog.replaceChildren(make("button", { textContent: "×", ariaLabel }), large);
      dialog.showModal();
    };
  }
});
