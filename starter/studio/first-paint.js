// Not a module: it has to run before the first paint, or the other theme would flash.
document.documentElement.dataset.theme = localStorage.getItem("longshift.theme") ?? "system";
