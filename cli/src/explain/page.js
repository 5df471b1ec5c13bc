// Lights up everything in a section that comes from the source line under the pointer.
document.addEventListener("mouseover", ({ target }) => {
  document.querySelectorAll(".lit").forEach((element) => element.classList.remove("lit"));
  const pointed = target.closest("[data-line]");
  const twins = pointed?.closest("section").querySelectorAll(`[data-line="${pointed.dataset.line}"]`);
  twins?.forEach((element) => element.classList.add("lit"));
});
