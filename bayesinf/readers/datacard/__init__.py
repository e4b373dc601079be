"""CMS Combine's datacards. (CMS, Comput. Softw. Big Sci. 8 (2024) 19.)"""
