from .ranking import leaderboard as leaderboard
