use super::{assert_complete, assert_content, fetch_json, serve_pages};
use crate::support::command;
use crate::support::network;

#[test]
fn screenshot_covers_requested_region() {
    network::run_isolated(|net| {
        let urls = serve_pages(net, &["<body style=margin:0><div style='position:absolute;top:2900px;width:100%;height:100px;background:#f00'>
            <p style='filter:invert(1)'>Photographed at the bottom</div>"]);
        for (name, is_full_page, height) in
            [("a.png", false, 800), ("b.jpg", false, 800), ("c.png", true, 3000)]
        {
            let file = net.temp_directory().join(name);
            let arguments = [
                &["--screenshot", file.to_str().unwrap()][..],
                if is_full_page { &["--full-page"] } else { &[] },
            ]
            .concat();
            assert_content(
                &fetch_json(net, &urls[0], &arguments),
                &["Photographed at the bottom"],
                &[],
            );
            let screenshot = image::open(file).unwrap().into_rgb8();
            assert_eq!(screenshot.dimensions(), (1280, height));
            assert_eq!(
                screenshot.get_pixel(1000, height - 10).0,
                if is_full_page { [255, 0, 0] } else { [255; 3] },
                "{name}"
            );
        }
    });
}

#[test]
fn plain_text_skips_pixel_check() {
    network::run_isolated(|net| {
        let plain_page = "<style>code{background:#eee;padding:2px;border-radius:3px}td{border:1px solid}nav{position:sticky;top:0;background:#234;color:#fff}</style>
            <nav>Menu</nav><h2 style='color:#fff;background:linear-gradient(#426,#146)'>Gradient</h2><h1>Title</h1><p style=width:200px>A <a href=/x>link</a> and <code>some code that has to wrap over lines</code> here.</p>
            <table><tr><td>cell<td><b>bold</b></table><ul><li>item</ul><input value=typed><button>Press</button><p hidden>gone</p>
            <div style='height:100px;overflow:auto;box-shadow:0 1px 4px #0004'><p style=margin-top:900px>scrolled</div><p style=margin-top:3000px>far";
        let urls = serve_pages(net, &[plain_page, "<p style=mix-blend-mode:multiply>blended"]);
        let result = fetch_json(net, &urls[0], &[]);
        assert_content(
            &result,
            &["Menu", "Gradient", "wrap over lines", "typed", "Press", "scrolled", "far"],
            &["gone"],
        );
        assert!(result["timingsMs"].get("photographs").is_none(), "{result}");
        assert!(fetch_json(net, &urls[1], &[])["timingsMs"].get("photographs").is_some());
    });
}

#[test]
fn pixel_check_uses_current_frame_under_load() {
    network::run_isolated(|net| {
        let covered_page = "<style>.a{position:fixed;left:10px;bottom:10px;width:240px;height:60px;margin:0}</style>
            <p class=a>a secret under the lid</p><div class=a style='background:#234;color:#fff'>Words on the lid</div>";
        let urls = serve_pages(net, &[covered_page; 12]);
        let mut arguments =
            vec!["fetch", "--json", "--mode", "full", "--jobs", "12", "--timeout", "120"];
        arguments.extend(urls.iter().map(String::as_str));
        for result in command::run_command(net.fumehood_command(), &arguments, "")
            .assert_status(0)
            .parse_json_lines()
        {
            assert_content(&result, &["Words on the lid"], &["secret"]);
        }
    });
}

#[test]
fn pixel_check_finishes_on_page_that_runs_script_in_every_frame() {
    network::run_isolated(|net| {
        let body =
            "<p style=filter:invert(0.1)>Checked by its pixels</p><div id=box>.</div><script>
            new ResizeObserver(() => {
              for (const end = performance.now() + 30; performance.now() < end; );
              setTimeout(() => box.style.width = `${100 + Math.random() * 500}px`);
            }).observe(box)</script>";
        let result = fetch_json(net, &serve_pages(net, &[body])[0], &[]);
        assert_complete(&result, &["Checked by its pixels"]);
    });
}
