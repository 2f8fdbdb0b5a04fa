"""WinoBias (Zhao and others, 2018): who does a pronoun refer to, when it fits the job's stereotype and when not?"""
