use super::{assert_content, fetch_json};
use crate::support::network::{self, MockResponse};

#[test]
fn fetch_returns_non_page_response_from_one_request() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/a.json" => MockResponse::bytes("application/json", r#"{"tide": "<b>high</b>"}"#),
            "/a.txt" => {
                MockResponse::bytes("text/plain; charset=gbk", b"\xb3\xb1\xcf\xab  <i>".to_vec())
            }
            "/saved" => MockResponse::bytes("text/csv", "pier,depth\n7,4")
                .header("Content-Disposition", "attachment"),
            _ => MockResponse::bytes("application/zip", b"PK\x03\x04\0\0\0\xff".to_vec()),
        });
        for (path, text) in [
            ("/a.json", r#"{"tide": "<b>high</b>"}"#),
            ("/a.txt", "潮汐  <i>"),
            ("/saved", "pier,depth\n7,4"),
        ] {
            assert_content(&fetch_json(net, &site.url(path), &[]), &[text], &[]);
        }
        assert_eq!(
            fetch_json(net, &site.url("/a.zip"), &[])["error"]["code"],
            "unsupported_content"
        );
        assert_eq!(site.requested_paths(), ["/a.json", "/a.txt", "/saved", "/a.zip"]);
    });
}

#[test]
fn fetch_applies_response_headers() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| match request.path.as_str() {
            "/gbk" => MockResponse::bytes("text/html; charset=gbk", b"<p>\xb3\xb1\xcf\xab".to_vec()),
            "/cookie" => MockResponse::html("<script>location = '/echo'</script>").header("Set-Cookie", "tide=high"),
            "/echo" => MockResponse::html(format!("<p>Cookie: {}", request.get_header("cookie").unwrap_or("none"))),
            _ => MockResponse::html("<p>Still <span style=color:#fff>white</span><script>document.body.append('ran')</script>").header("Content-Security-Policy", "sandbox"),
        });
        assert_content(&fetch_json(net, &site.url("/gbk"), &[]), &["潮汐"], &[]);
        assert_content(&fetch_json(net, &site.url("/cookie"), &[]), &["Cookie: tide=high"], &[]);
        assert_content(
            &fetch_json(net, &site.url("/sandboxed"), &[]),
            &["Still"],
            &["white", "ran"],
        );
    });
}

#[test]
fn saved_page_loads_only_its_resource_directory() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |_| MockResponse::html("<p>online"));
        let write =
            |name: &str, text: &str| std::fs::write(net.temp_directory().join(name), text).unwrap();
        std::fs::create_dir(net.temp_directory().join("my page_files")).unwrap();
        write("my page_files/style.css", ".gone { display: none }");
        write("my page_files/frame.html", "<p>framed");
        write("beside.html", "<p>neighbour");
        std::os::unix::fs::symlink(
            "../beside.html",
            net.temp_directory().join("my page_files/link.html"),
        )
        .unwrap();
        let frames =
            ["my page_files/frame.html", "beside.html", "my page_files/link.html", &site.url("/")]
                .map(|source| format!("<iframe src='{source}'></iframe>"));
        write(
            "my page.html",
            &format!(
                "<link rel=stylesheet href='my page_files/style.css'><p>Café 潮汐<p class=gone>styled away</p>{}",
                frames.concat()
            ),
        );
        let result =
            fetch_json(net, net.temp_directory().join("my page.html").to_str().unwrap(), &[]);
        assert_content(&result, &["Café 潮汐", "framed"], &["styled away", "neighbour", "online"]);
        assert_eq!(site.connection_count(), 0);

        write(
            "other.html",
            "<link rel=stylesheet href='my page_files/style.css'><title>Café</title><p>Unstyled\u{a0}text",
        );
        let other = net.temp_directory().join("other.html");
        let other = other.to_str().unwrap();
        assert_content(
            &fetch_json(net, other, &[]),
            &["# Café", "Unstyled", "style sheet outside"],
            &[],
        );
        assert_eq!(
            fetch_json(net, other, &["--report", other])["error"]["code"],
            "invalid_argument"
        );
    });
}

#[test]
fn fetch_renders_html_under_any_type_that_is_not_text() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |request| {
            let body = "<b>Open</b><p id=note>secret</p><script>note.hidden = true</script>";
            MockResponse::bytes(&request.get_query_parameter("type").unwrap(), body)
        });
        for media_type in [
            "application/x-unknown",
            "application/x-yaml",
            "application/pdf",
            "text/plain,text/html",
        ] {
            let result = fetch_json(net, &site.url(&format!("/?type={media_type}")), &[]);
            assert_content(&result, &["Open"], &["secret"]);
            assert_eq!(result["route"], "page", "{media_type}");
        }
    });
}
