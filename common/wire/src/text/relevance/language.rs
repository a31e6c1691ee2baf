//! Recognizes the language of a question by its function words.

use crate::text::words::list_contains;

/// English function words, then Russian ones and the interrogatives of German, French and Spanish, which are ignored in
/// any query. Document frequency cannot discount them, because they are frequent in questions and rare in titles, URLs
/// and reference text.
const STOP_WORDS: &str = "a about am an and any anything are as at be been being but by can could did do does doing for \
    from had has have how i if in into is it its many me much my of on or our please should so some someone something \
    than that the their them there these they this those to want was way we were what when where whether which who \
    whom whose why will with would you your \
    в где для если зачем и из или как какая какие какой когда ли мне можно мой на о по почему с сколько что чтобы я \
    ich kann wann warum welche welcher welches wie wo combien je pourquoi quel quelle quels quoi como cual cuando \
    cuanto donde puedo";

/// The function words of French, German, Spanish, Portuguese, Italian and Dutch, without accents. Many are also English
/// words or names in code, so a list applies only to a query in its language.
const OTHER_STOP_WORDS: [&str; 6] = [
    "a au aux avec ce ces cet cette combien comment dans de des dois du elle en est et faire fait faut il je la le les \
     lorsque ma me mes mon ne on ou par pas peut peux pour pourquoi puis qu quand que quel quelle quelles quels qui quoi \
     sa se ses son sont sur un une y",
    "am an auf aus bei das dass dem den der des die ein eine einem einen einer eines es fur gibt ich im in ist kann lasse \
     man mein meine meinem meinen meiner mich mir mit muss oder sich sind und viele vom von wann warum was welche \
     welchem welchen welcher welches wenn werden wie wird wo zu zum zur",
    "a al como con cual cuales cuando cuanto cuantos de del donde el en es hacer hago la las lo los mi mis o para por \
     puede puedo que se un una y",
    "a ao as com como da das de do dos e em eu faco fazer meu minha na no o onde os ou para por posso quais qual quando \
     quanto quantos que se um uma",
    "a al che come con cosa da dei del della di dove e faccio fare gli i il in la le lo mia mio nel o per perche posso \
     qual quale quando quanti quanto si su un una",
    "aan dat de die een en er het hoe hoeveel ik in is kan met mijn moet naar of op te van voor waar waarom wanneer wat \
     welke zijn",
];
/// One function word may be a name, as in `man page` or `die casting`.
const MIN_STOP_WORD_COUNT: usize = 2;

pub(super) fn is_stop_word(word: &str) -> bool {
    list_contains(STOP_WORDS, word)
}

/// Returns the entry of `OTHER_STOP_WORDS` that has the most of `words`, unless English has as many.
pub(super) fn detect_other_stop_words(words: &[String]) -> Option<&'static str> {
    let count_words = |is_counted: &dyn Fn(&str) -> bool| {
        words.iter().filter(|word| word.len() > 1 && is_counted(word)).count()
    };
    let counts = OTHER_STOP_WORDS.map(|list| (count_words(&|word| list_contains(list, word)), list));
    let (count, list) = counts.into_iter().max_by_key(|(count, _)| *count)?;
    let english_count = count_words(&|word| is_stop_word(word) && !list_contains(list, word));
    (count >= MIN_STOP_WORD_COUNT && count > english_count).then_some(list)
}
