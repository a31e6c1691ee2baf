//! Parses the `lang` and `country` arguments.

use std::str::FromStr;

/// Country codes, with the names that Tavily accepts.
const COUNTRY_NAMES: &str = "AE united arab emirates,AR argentina,AT austria,AU australia,BD bangladesh,BE belgium,\
    BG bulgaria,BR brazil,CA canada,CH switzerland,CL chile,CN china,CO colombia,CZ czech republic,DE germany,\
    DK denmark,EE estonia,EG egypt,ES spain,FI finland,FR france,GB united kingdom,GH ghana,GR greece,HR croatia,\
    HU hungary,ID indonesia,IE ireland,IL israel,IN india,IS iceland,IT italy,JP japan,KE kenya,KR south korea,\
    LT lithuania,LU luxembourg,LV latvia,MA morocco,MX mexico,MY malaysia,NG nigeria,NL netherlands,NO norway,\
    NZ new zealand,PE peru,PH philippines,PK pakistan,PL poland,PT portugal,RO romania,RS serbia,RU russia,\
    SA saudi arabia,SE sweden,SG singapore,SI slovenia,SK slovakia,TH thailand,TR turkey,TW taiwan,UA ukraine,\
    US united states,VN vietnam,ZA south africa";

fn list_countries() -> impl Iterator<Item = (&'static str, &'static str)> {
    COUNTRY_NAMES.split(',').filter_map(|entry| entry.split_once(' '))
}

/// An uppercase ISO 3166 code.
pub(crate) struct Country(pub(super) String);

impl Country {
    pub(super) fn get_name(&self) -> Option<&'static str> {
        list_countries().find(|(code, _)| *code == self.0).map(|(_, name)| name)
    }
}

impl FromStr for Country {
    type Err = &'static str;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let uppercase = input.to_ascii_uppercase();
        let code = match &*uppercase {
            "UK" => Some("GB"),
            "USA" => Some("US"),
            code if code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_alphabetic()) => Some(code),
            _ => list_countries().find(|(_, name)| name.eq_ignore_ascii_case(input)).map(|(code, _)| code),
        };
        code.map(|code| Self(code.to_owned()))
            .ok_or("country must be a two-letter code such as \"US\" or \"DE\".")
    }
}

/// A lowercase language tag.
pub(crate) struct Language {
    pub(super) code: String,
    /// A region or a script: the `br` of `pt-BR`.
    pub(super) variant: Option<String>,
}

impl Language {
    pub(super) fn is_traditional_chinese(&self) -> bool {
        self.code == "zh" && matches!(self.variant.as_deref(), Some("hant" | "tw" | "hk" | "mo"))
    }
}

impl FromStr for Language {
    type Err = &'static str;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let input = input.to_ascii_lowercase();
        let mut parts = input.split(['-', '_']);
        let code = parts
            .next()
            .filter(|code| matches!(code.len(), 2 | 3) && code.bytes().all(|byte| byte.is_ascii_lowercase()));
        let code = code.ok_or("lang must be a language code such as \"en\" or \"pt-BR\".")?;
        let variant = parts.next().filter(|variant| variant.bytes().all(|byte| byte.is_ascii_lowercase()));
        Ok(Self { code: code.to_owned(), variant: variant.map(str::to_owned) })
    }
}
