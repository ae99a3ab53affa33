//! A site's crawl policy: robots.txt and sitemaps.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use texting_robots::Robot;
use url::Url;

use super::sitemap::{MAX_SITEMAP_BYTES, Sitemap, parse_sitemap};
use crate::config::Limits;
use crate::fetch::{FetchContext, download_site_file};
use crate::net::HttpClient;
use crate::{Error, ErrorCode, Result};

const ROBOTS_USER_AGENT: &str = "fumehood";
const IGNORE_ROBOTS_HINT: &str = "if the site is yours, set `crawl.robots = false`";

/// RFC 9309 requires that at least this many bytes be parsed.
const MAX_ROBOTS_BYTES: usize = 500 << 10;
const MAX_CRAWL_DELAY_SECONDS: f64 = 120.0;

const MAX_SITEMAPS: usize = 50;

pub struct SitePolicy {
    client: HttpClient,
    root_url: Url,
    is_private: bool,
    /// The robots.txt rules. `None` allows every URL.
    robots_rules: Option<Robot>,
    /// The sitemaps that robots.txt names, or why it could not be read.
    sitemaps: Result<Vec<Url>>,
    pub delay: Duration,
}

/// The outcome of reading a site's sitemaps.
#[derive(Default)]
pub struct SitemapReport {
    pub has_pages: bool,
    /// Each file whose pages are missing, wholly or in part, with the cause.
    pub errors: Vec<(Url, Error)>,
    /// Sitemaps past `MAX_SITEMAPS` were left unread.
    pub is_over_limit: bool,
}

impl SitePolicy {
    /// Reads the robots.txt of the origin of `url`.
    pub async fn load(context: &FetchContext, url: &Url) -> Result<Self> {
        let (permit, settings) =
            (context.network_policy.authorize_url(url).await?, &context.profile.crawl);
        let (client, root_url) = (permit.create_client(), join_path(url, "/"));
        let (robots_rules, sitemaps) = match fetch_robots_rules(context, &client, &root_url).await {
            Ok(robots_rules) => {
                let sitemap_locations =
                    robots_rules.iter().flat_map(|robots_rules| &robots_rules.sitemaps);
                let sitemaps =
                    sitemap_locations.filter_map(|location| url.join(location).ok()).collect();
                (robots_rules, Ok(sitemaps))
            }
            Err(error) if settings.robots => {
                let message = format!(
                    "{error}. Nothing may be crawled without robots.txt; {IGNORE_ROBOTS_HINT}"
                );
                return Err(error.with_message(message));
            }
            Err(error) => (None, Err(error)),
        };
        let robots_rules = robots_rules.filter(|_| settings.robots);
        let requested_delay = robots_rules
            .as_ref()
            .and_then(|robots_rules| robots_rules.delay)
            .map_or(0.0, f64::from);
        if requested_delay > MAX_CRAWL_DELAY_SECONDS {
            let message = format!(
                "robots.txt sets a Crawl-delay of over {MAX_CRAWL_DELAY_SECONDS} s; fetch single pages or, {IGNORE_ROBOTS_HINT}"
            );
            return Err(Error::new(ErrorCode::BlockedUrl, message));
        }
        let delay = Duration::try_from_secs_f64(settings.delay_seconds.max(requested_delay))
            .unwrap_or_default();
        Ok(Self {
            client,
            root_url,
            is_private: permit.allows_private_hosts(),
            robots_rules,
            sitemaps,
            delay,
        })
    }

    pub fn is_allowed(&self, url: &Url) -> bool {
        self.robots_rules.as_ref().is_none_or(|robots_rules| robots_rules.allowed(url.as_str()))
    }

    pub fn create_disallowed_error() -> Error {
        let message =
            format!("robots.txt disallows this page; fetch it alone or, {IGNORE_ROBOTS_HINT}");
        Error::new(ErrorCode::BlockedUrl, message)
    }

    /// Passes each page of the sitemaps to `add_page`, until that returns false.
    pub async fn read_sitemaps(
        &self,
        context: &FetchContext,
        mut add_page: impl FnMut(Url) -> bool,
    ) -> SitemapReport {
        let mut report = SitemapReport::default();
        let mut pending = VecDeque::from(self.sitemaps.clone().unwrap_or_else(|error| {
            report.errors.push((join_path(&self.root_url, "/robots.txt"), error));
            Vec::new()
        }));
        // Many sites have no file at the default URL, so its absence is no error.
        let default_url = pending.is_empty().then(|| join_path(&self.root_url, "/sitemap.xml"));
        pending.extend(default_url.clone());
        let mut visited = HashSet::new();
        while let Some(url) = pending.pop_front() {
            if !visited.insert(url.clone()) {
                continue;
            }
            if visited.len() > MAX_SITEMAPS {
                report.is_over_limit = true;
                break;
            }
            let is_optional = default_url.as_ref() == Some(&url);
            let (base_url, sitemap) = match self.read_sitemap(context, &url, is_optional).await {
                Ok(sitemap) => sitemap,
                Err(error) => {
                    let message = format!("the pages of this sitemap are missing: {error}");
                    report.errors.push((url, error.with_message(message)));
                    continue;
                }
            };
            if sitemap.is_incomplete {
                let message = "pages of this sitemap are missing: it is truncated, malformed or \
                               larger than 50 MB; try again, or crawl by links";
                report.errors.push((url, Error::new(ErrorCode::UnsupportedContent, message)));
            }
            let urls = sitemap.locations.iter().filter_map(|location| base_url.join(location).ok());
            for url in urls {
                report.has_pages |= !sitemap.is_index;
                if !sitemap.is_index {
                    if !add_page(url) {
                        return report;
                    }
                } else if pending.len() < MAX_SITEMAPS {
                    pending.push_back(url);
                } else {
                    report.is_over_limit = true;
                }
            }
        }
        report
    }

    /// Returns the sitemap at `url` and its URL after redirects. If `is_optional`, an absent file
    /// counts as an empty sitemap.
    async fn read_sitemap(
        &self,
        context: &FetchContext,
        url: &Url,
        is_optional: bool,
    ) -> Result<(Url, Sitemap)> {
        // A private site's permit also allows other private hosts.
        if self.is_private && url.origin() != self.root_url.origin() {
            let message = "a private site's sitemap must have the site's scheme, host and port";
            return Err(Error::new(ErrorCode::BlockedUrl, message));
        }
        context.rate_limiter.wait_for_permit(url, self.delay).await;
        let file = download_site_file(
            context,
            &self.client,
            &self.root_url,
            url.clone(),
            MAX_SITEMAP_BYTES,
        )
        .await?;
        let sitemap = match file.status {
            200..300 => parse_sitemap(&file.body).ok_or_else(|| {
                let message = "the file is neither sitemap XML nor a list of URLs; crawl by links";
                Error::new(ErrorCode::UnsupportedContent, message)
            }),
            status => {
                let message = format!(
                    "the server returned HTTP status {status}; retry later, or crawl by links"
                );
                Err(Error::new(ErrorCode::Network, message))
            }
        };
        match sitemap {
            Err(_) if is_optional && !matches!(file.status, 429 | 500..) => {
                Ok((file.url, Sitemap::default()))
            }
            sitemap => Ok((file.url, sitemap?)),
        }
    }
}

fn join_path(url: &Url, path: &str) -> Url {
    url.join(path).unwrap_or_else(|_| url.clone())
}

/// Fetches and parses robots.txt. Per RFC 9309, a missing file allows every URL, and a server error
/// allows none.
async fn fetch_robots_rules(
    context: &FetchContext,
    client: &HttpClient,
    root_url: &Url,
) -> Result<Option<Robot>> {
    let max_bytes = Limits::megabytes_to_bytes(context.profile.limits.document_mb);
    let file = download_site_file(
        context,
        client,
        root_url,
        join_path(root_url, "/robots.txt"),
        max_bytes,
    )
    .await?;
    let body = match file.body.get(..MAX_ROBOTS_BYTES) {
        // Truncate at a line boundary: a partial rule or sitemap URL would have a different
        // meaning.
        Some(prefix) => &prefix[..memchr::memrchr2(b'\n', b'\r', prefix).unwrap_or(0)],
        None => &file.body,
    };
    let cause = match file.status {
        200..300 => {
            match Robot::new(ROBOTS_USER_AGENT, encoding_rs::UTF_8.decode(body).0.as_bytes()) {
                Ok(robots_rules) => return Ok(Some(robots_rules)),
                Err(_) => "could not be parsed".into(),
            }
        }
        status @ (429 | 500..) => format!("returned HTTP status {status}"),
        _ => return Ok(None),
    };
    Err(Error::new(ErrorCode::Network, format!("robots.txt {cause}; retry later")))
}
