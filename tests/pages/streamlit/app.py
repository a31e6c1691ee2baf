"""Shows a data frame. With the query parameter `slow`, shows the result of a 3 s query instead."""

import time

import streamlit as st

st.title("Harbor traffic")
if "slow" in st.query_params:
    with st.spinner("Running the query"):
        time.sleep(3)
    st.write("The query found 42 ships.")
else:
    st.dataframe({"Port": ["Bergen", "Cadiz", "Gdansk"], "Ships": [120, 85, 240]}, hide_index=True)
st.write("End of the page.")
