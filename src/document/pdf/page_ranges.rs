//! A page selection, such as `1-3,7,10-`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Ranges of page numbers, counted from 1, with both ends included.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PageRanges(Vec<(usize, usize)>);

impl PageRanges {
    /// Returns whether page `number`, counted from 1, is selected.
    pub fn contains(&self, number: usize) -> bool {
        self.find_first_from(number) == Some(number)
    }

    /// Returns the first selected page that is at least `number`.
    pub fn find_first_from(&self, number: usize) -> Option<usize> {
        self.0.iter().filter(|range| range.1 >= number).map(|range| range.0.max(number)).min()
    }
}

impl FromStr for PageRanges {
    type Err = &'static str;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let parse_number = |text: &str, default| match text.trim() {
            "" => Some(default),
            digits => digits.parse().ok(),
        };
        let parse_range = |part: &str| {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let (first, last) = (parse_number(first, 1)?, parse_number(last, usize::MAX)?);
            (1..=last).contains(&first).then_some((first, last))
        };
        let parts = input.split([',', '，']).filter(|part| !part.trim().is_empty());
        let ranges =
            parts.map(parse_range).collect::<Option<Vec<_>>>().filter(|parsed| !parsed.is_empty());
        ranges.map(Self).ok_or("pages count from 1 and ranges must be ascending, as in 1-3,7,10-")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parser_accepts_only_valid_page_ranges() {
        let list_selected = |input: &str| {
            let pages = input.parse::<PageRanges>().ok()?;
            Some((1..=6).filter(|&number| pages.contains(number)).collect::<Vec<_>>())
        };
        assert_eq!(list_selected("2"), Some(vec![2]));
        assert_eq!(list_selected(" 5- , 1 – 2,"), Some(vec![1, 2, 5, 6]));
        assert_eq!(list_selected("-2,2"), Some(vec![1, 2]));
        for invalid in ["", "0", "3-1", "a", "1-2-3", "1 2"] {
            assert_eq!(list_selected(invalid), None, "{invalid}");
        }
    }
}
