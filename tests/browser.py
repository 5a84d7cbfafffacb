"""Open every page of a built site at a phone's width: python tests/browser.py site

It fails if a page is wider than the screen, if anything is cut off with no way to scroll to it, if an
equation isn't drawn, if a request fails or goes to the network, or if the search finds nothing.
It needs Chromium on the PATH, and Playwright. `make check-site` installs Playwright, and runs this.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

PHONE = {"width": 390, "height": 844}
EQUATIONS_DRAWN = """() => !document.querySelector("article .math")
    || document.querySelector(".MathJax") && !MathJax.Hub.queue.pending && !MathJax.Hub.queue.running"""
FAULTS = """() => {
    const width = document.documentElement.clientWidth, faults = [];
    const all = selector => [...document.querySelectorAll(selector)];
    const scrolls = box => /auto|scroll/.test(getComputedStyle(box).overflowX);
    const fits = box => box.getBoundingClientRect().right <= width + 1;
    const reachable = box => box.tagName != "ARTICLE"
        && (scrolls(box) && fits(box) || reachable(box.parentElement));
    if (document.documentElement.scrollWidth > width) faults.push("the page is wider than the screen");
    for (const box of all("article :is(table, pre, img, p, dt, h1, .MathJax > nobr > span)"))
        if (!fits(box) && !reachable(box)) faults.push(`cut off: ${box.outerHTML.slice(0, 80)}`);
    for (const box of all("article .math.notranslate"))
        if (!box.querySelector(".MathJax") || box.querySelector(".noError, .merror"))
            faults.push(`not drawn: ${box.textContent.slice(0, 80)}`);
    for (const image of all("article img"))
        if (!image.closest("a")) faults.push(`can't be enlarged: ${image.alt}`);
    return faults;
}"""


def check(site: Path) -> list[str]:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium or not (site / "index.html").exists():
        return [f"This needs Chromium on the PATH, and a site in {site}."]
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport=PHONE, offline=True)  # so a request to the network fails

        def failed(request):
            if request.url != "about:blank":  # MathJax asks for this on purpose, as a font with no letters
                faults.append(f"{page.url}: no {request.url}")

        page.on("requestfailed", failed)
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        paths = [path for path in sorted(site.rglob("*.html")) if "_downloads" not in path.parts]
        for path in paths:
            page.goto(path.as_uri())
            page.wait_for_function(EQUATIONS_DRAWN)
            faults += [f"{page.url}: {fault}" for fault in page.evaluate(FAULTS)]
        page.goto(f"{(site / 'search.html').as_uri()}?q=Parzen")
        page.wait_for_selector("ul.search li a")
    print(f"{len(paths)} pages, {len(faults)} faults")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(check(Path(sys.argv[1]).resolve())) or None)
