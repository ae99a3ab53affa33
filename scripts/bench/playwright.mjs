// A Playwright script that gives each page a fresh browser, and prints its text.
// Usage: playwright.mjs CHROMIUM JOBS EXPECTED URL...
import { chromium } from 'playwright-core';

const [executablePath, jobs, expected, ...urls] = process.argv.slice(2);

async function runWorker() {
  for (let url; (url = urls.shift()); ) {
    const browser = await chromium.launch({ executablePath });
    const page = await browser.newPage();
    await page.goto(url);
    let text = '';
    while (!text.includes(expected)) text = await page.evaluate('document.body.innerText');
    console.log(text);
    await browser.close();
  }
}

await Promise.all(Array.from({ length: Number(jobs) }, runWorker));
