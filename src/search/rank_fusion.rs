//! Merges the engines' result lists by reciprocal rank fusion.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use url::Url;

use super::hit::SearchHit;

/// The constant added to each rank. With this value, a page in the top ten of two lists outranks a
/// page that is first in only one.
const RANK_CONSTANT: f64 = FUSION_DEPTH as f64;
/// The minimum number of results per list that take part in fusion, whatever the requested count.
pub(super) const FUSION_DEPTH: usize = 10;

/// Tracking parameters, which identify the referrer and not the page. `utm_*` is matched by prefix.
const TRACKING_PARAMETERS: &str = "fbclid gclid gclsrc dclid gbraid wbraid msclkid yclid twclid ttclid igshid \
    mc_cid mc_eid mkt_tok _ga _gl _hsenc _hsmi srsltid ref_src spm vero_id oly_anon_id oly_enc_id";

/// One engine's results for one query, in rank order.
pub(super) struct RankedList<'a> {
    pub engine: &'static str,
    pub weight: f64,
    pub hits: &'a [SearchHit],
}

pub(super) struct MergedHit {
    pub hit: SearchHit,
    pub engines: Vec<&'static str>,
    score: f64,
}

/// Returns the hits by descending score. In a tie, the hit from the earlier list comes first.
pub(super) fn fuse_rankings<'a>(lists: impl Iterator<Item = RankedList<'a>>) -> Vec<MergedHit> {
    let mut merged: Vec<MergedHit> = Vec::new();
    let mut indexes_by_key = HashMap::new();
    for list in lists {
        let mut scored_indexes = HashSet::new();
        for hit in list.hits {
            let url = strip_tracking_parameters(&hit.url);
            let index = *indexes_by_key.entry(build_deduplication_key(&url)).or_insert_with(|| {
                let hit = SearchHit { url: url.clone(), ..hit.clone() };
                merged.push(MergedHit { hit, engines: Vec::new(), score: 0.0 });
                merged.len() - 1
            });
            let entry = &mut merged[index];
            entry.fill_missing_fields(url, hit);
            // A page that occurs twice in one list is scored once.
            if scored_indexes.insert(index) {
                entry.score += list.weight / (RANK_CONSTANT + scored_indexes.len() as f64);
            }
            if !entry.engines.contains(&list.engine) {
                entry.engines.push(list.engine);
            }
        }
    }
    merged.sort_by(|a, b| b.score.total_cmp(&a.score));
    merged
}

impl MergedHit {
    fn fill_missing_fields(&mut self, url: Url, other: &SearchHit) {
        let target = &mut self.hit;
        if target.url.scheme() == "http" && url.scheme() == "https" {
            target.url = url;
        }
        for (target, other) in
            [(&mut target.title, &other.title), (&mut target.snippet, &other.snippet)]
        {
            if target.text.is_empty() {
                target.text.clone_from(&other.text);
                target.hidden_messages.extend_from_slice(&other.hidden_messages);
            }
        }
        target.date = target.date.or(other.date);
    }
}

/// Removes tracking parameters from `url`, preserving the order and encoding of the others.
fn strip_tracking_parameters(url: &Url) -> Url {
    let is_tracking = |pair: &str| {
        let name = pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
        name.starts_with("utm_")
            || TRACKING_PARAMETERS.split(' ').any(|parameter| parameter == name)
    };
    let pairs = url.query().unwrap_or_default().split('&');
    let query = pairs.filter(|pair| !is_tracking(pair)).collect::<Vec<_>>().join("&");
    let mut url = url.clone();
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    url
}

/// Returns a deduplication key that is equal for all equivalent forms of `url`.
fn build_deduplication_key(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let host = host.trim_prefix("www.");
    let path: Vec<Vec<u8>> = (url.path().trim_end_matches('/').split('/'))
        .map(|segment| percent_decode_str(segment).collect())
        .collect();
    let mut query: Vec<_> = url.query_pairs().collect();
    query.sort();
    // `#/…` and `#!…` are routes of a single-page application, not anchors within a page.
    let route =
        url.fragment().filter(|fragment| fragment.len() > 1 && fragment.starts_with(['/', '!']));
    format!("{:?}", (host, url.port(), path, query, route))
}
