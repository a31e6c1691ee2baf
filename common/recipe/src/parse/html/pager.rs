//! Finds the pagination controls of a list.

use std::sync::LazyLock;

use regex::Regex;

use super::Element;
use crate::compile_regex;

/// Limits on a pager's element count, and on its count of words that are not page numbers.
const MAX_PAGER_ELEMENTS: usize = 120;
const MAX_PAGER_WORDS: usize = 6;

pub(crate) fn is_next_page_label(label: &str) -> bool {
    static NEXT_PAGE_LABEL: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?ix) ^[\s›»>→]* ( (go\ to\ )?next(\ \d+)?(\ (page|results|items|entries|posts))? | older(\ \w+)? | (load|show|see|view)(\ \d+)?\ more(\ \w+)? | more(\ results)?
            | weiter | nächste(\ seite)? | mehr\ (laden|anzeigen) | (page\ )?suivante? | siguiente | próxim[ao] | successiv[ao] | volgende | далее | следующая | показать\ ещ[её] | 次へ | 下一页 | 다음
            | [›»>→] ) [\s›»>→….]*$",
        )
    });
    label.len() < 60 && NEXT_PAGE_LABEL.is_match(label)
}

impl Element {
    fn is_within_pager_size(&self) -> bool {
        self.visible_descendants().nth(MAX_PAGER_ELEMENTS).is_none()
    }

    /// In the markup of a `PageSnapshot`, every control has a `data-ref` attribute.
    fn is_control(&self) -> bool {
        let is_link = self.tag == "a" && self.get_attribute("href").is_some();
        (is_link || self.tag == "button" || self.get_attribute("data-ref").is_some())
            && self.is_within_pager_size()
    }

    fn has_state_class(&self, states: &[&str]) -> bool {
        self.get_attribute("class").is_some_and(|classes| states.iter().any(|state| classes.contains(state)))
    }

    fn find_enabled_controls(&self) -> Vec<&Self> {
        let is_enabled = |element: &Self| {
            element.is_visible
                && element.get_attribute("disabled").is_none()
                && element.get_attribute("aria-disabled") != Some("true")
                && element.stable_classes().all(|class| class != "disabled")
        };
        self.walk(is_enabled).filter(|element| element.is_control()).collect()
    }

    /// Returns each page number with its control, if this element is only a sequence of page numbers of which at most
    /// one has no control.
    fn parse_page_numbers(&self) -> Option<Vec<(u32, Option<&Self>)>> {
        let text = self
            .is_within_pager_size()
            .then(|| self.visible_descendants().map(Self::get_direct_text).collect::<Vec<_>>().join(" "))?;
        let mut numbers: Vec<u32> =
            porthole_wire::split_into_words(&text).filter_map(|word| word.parse().ok()).collect();
        let is_mostly_numbers = numbers.len() >= 2
            && porthole_wire::split_into_words(&text).count() <= numbers.len() + MAX_PAGER_WORDS;
        let controls = is_mostly_numbers.then(|| self.find_enabled_controls())?;
        numbers.sort_unstable();
        let number_controls: Vec<_> = numbers
            .iter()
            .map(|number| {
                (
                    *number,
                    controls.iter().copied().find(|control| {
                        control.extract_text().trim_matches(['[', ']']).parse() == Ok(*number)
                    }),
                )
            })
            .collect();
        let is_sequence = numbers.array_windows().all(|[this, next]| this < next)
            && numbers.array_windows().filter(|&&[this, next]| this + 1 < next).count()
                <= (numbers.len() / 3).min(2);
        (is_sequence && number_controls.iter().filter(|(_, control)| control.is_none()).count() <= 1)
            .then_some(number_controls)
    }

    fn find_next_number_control(&self) -> Option<&Self> {
        let numbers = self.parse_page_numbers()?;
        let active_element = self.visible_descendants().find(|element| {
            element.get_attribute("aria-current").is_some()
                || element.has_state_class(&["active", "current", "selected"])
        });
        let unlinked = || numbers.iter().find(|(_, control)| control.is_none()).map(|(number, _)| *number);
        let current = active_element
            .and_then(|active_element| active_element.extract_text().parse().ok())
            .or_else(unlinked)?;
        numbers.into_iter().find(|(number, _)| number.checked_sub(1) == Some(current))?.1
    }

    pub(crate) fn find_next_control(&self) -> Option<&Self> {
        let controls = self.find_enabled_controls();
        let labelled: Vec<_> = controls
            .iter()
            .filter(|control| {
                [control.get_attribute("aria-label").unwrap_or_default(), &control.extract_text()]
                    .into_iter()
                    .any(is_next_page_label)
            })
            .collect();
        // A label such as "More" that is repeated on every record links to that record, not to the next page.
        let is_unique = |control: &&&Self| {
            labelled.iter().filter(|other| other.extract_text() == control.extract_text()).take(3).count()
                <= 2
        };
        let by_label = || labelled.iter().take(20).copied().find(is_unique).copied();
        let has_numbers = controls
            .iter()
            .any(|control| control.extract_text().trim_matches(['[', ']']).parse::<u32>().is_ok());
        let by_number = || {
            self.visible_descendants()
                .filter(|part| has_numbers && part.visible_children().next().is_some())
                .find_map(Self::find_next_number_control)
        };
        controls
            .iter()
            .copied()
            .find(|control| control.get_attribute("rel") == Some("next"))
            .or_else(by_label)
            .or_else(by_number)
    }

    pub(crate) fn find_next_link(&self) -> Option<&str> {
        self.find_next_control()?.get_attribute("href")
    }

    /// Whether this list item is a pagination control rather than a record.
    pub(super) fn is_pager(&self) -> bool {
        let has_pager_class = self.stable_classes().any(|class| {
            ["pager", "paginat", "paging"].iter().any(|word| class.to_lowercase().contains(word))
        });
        let is_one_cell = self.tag != "tr" || self.visible_children().nth(1).is_none();
        has_pager_class
            || is_one_cell
                && self.is_within_pager_size()
                && (is_next_page_label(&self.extract_text()) && !self.find_enabled_controls().is_empty()
                    || self.parse_page_numbers().is_some())
    }
}

#[cfg(test)]
mod tests {
    use crate::parse::html::parse;

    #[test]
    fn the_next_page_is_found_by_its_label_or_its_number() {
        let find_next_link = |markup: &str| parse(markup).unwrap().find_next_link().map(str::to_owned);
        for markup in [
            "<a href=n>next 15</a>",
            "<a href=n aria-label='Next page'><i></i></a>",
            "<ul><li class=active><span>1</span><li><a href=n>2</a><li><a href=x>3</a><li>…<li><a href=x>9</a></ul>",
            "<p>Pages: <a href=x>1</a> <a href=x aria-current=page>2</a> <a href=n>3</a></p>",
        ] {
            assert_eq!(find_next_link(markup).as_deref(), Some("n"), "{markup}");
        }
        for markup in [
            "<li class=disabled><a href=x>Next</a></li>",
            "<p><a href=x>1</a> <b>2</b></p>",
            "<p>A <a href=x>More</a><p>B <a href=y>More</a><p>C <a href=z>More</a>",
            "<table><tr><td><a href=x>1</a><td>Ann<tr><td><a href=y>2</a><td>Bob</table>",
        ] {
            assert_eq!(find_next_link(markup), None, "{markup}");
        }
    }
}
