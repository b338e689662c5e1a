//! A part of a list, small enough for a model to read.

use serde::Serialize;

const DEFAULT_LIMIT: usize = 50;
const MAXIMUM_LIMIT: usize = 200;

#[derive(Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// How many match, on all pages.
    pub total: usize,
    pub offset: usize,
    /// The limit that was applied.
    pub limit: usize,
    /// More items follow this page.
    pub truncated: bool,
    /// Why items may be missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl<T> Page<T> {
    pub fn empty(offset: usize, limit: Option<usize>) -> Self {
        let limit = limit.unwrap_or(DEFAULT_LIMIT).min(MAXIMUM_LIMIT);
        Self { items: Vec::new(), total: 0, offset, limit, truncated: false, warnings: Vec::new() }
    }

    pub fn of(all: Vec<T>, offset: usize, limit: Option<usize>) -> Self {
        let mut page = Self::empty(offset, limit);
        all.into_iter().for_each(|item| page.offer(|| item));
        page
    }

    /// Counts the list's next item, and makes it only if it is on this page.
    pub fn offer(&mut self, item: impl FnOnce() -> T) {
        self.total += 1;
        self.truncated = self.offset.saturating_add(self.limit) < self.total;
        if self.total > self.offset && !self.truncated {
            self.items.push(item());
        }
    }

    pub fn try_map<U, E>(self, change: impl FnMut(T) -> Result<U, E>) -> Result<Page<U>, E> {
        let Self { items, total, offset, limit, truncated, warnings } = self;
        let items = items.into_iter().map(change).collect::<Result<_, E>>()?;
        Ok(Page { items, total, offset, limit, truncated, warnings })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page_of_300(offset: usize, limit: Option<usize>) -> Page<usize> {
        Page::of((0..300).collect(), offset, limit)
    }

    #[test]
    fn a_page_is_bounded() {
        for (asked, applied) in [(None, 50), (Some(usize::MAX), 200), (Some(0), 0)] {
            let page = page_of_300(0, asked);
            assert_eq!(page.limit, applied, "limit {asked:?}");
            assert_eq!(page.items, Vec::from_iter(0..applied), "limit {asked:?}");
        }
    }

    #[test]
    fn a_page_starts_at_its_offset() {
        for (offset, items) in [(250, 250..300), (299, 299..300), (usize::MAX, 0..0)] {
            let page = page_of_300(offset, None);
            assert_eq!(page.items, Vec::from_iter(items), "offset {offset}");
            assert_eq!(page.limit, 50, "offset {offset}");
        }
    }

    #[test]
    fn a_page_says_how_many_there_are_and_whether_more_follow() {
        for (offset, limit, more_follow) in [
            (0, None, true),
            (0, Some(usize::MAX), true),
            (0, Some(0), true),
            (250, None, false),
            (299, None, false),
            (usize::MAX, None, false),
        ] {
            let page = page_of_300(offset, limit);
            assert_eq!(page.truncated, more_follow, "offset {offset}, limit {limit:?}");
            assert_eq!(page.total, 300, "offset {offset}, limit {limit:?}");
        }
    }
}
